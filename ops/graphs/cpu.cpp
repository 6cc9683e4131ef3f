#include "common/parallel.h"
#include "graphs/rows.h"
