#include "common/parallel.h"
#include "terrain/rows.h"
