#include "common/launch.cuh"
#include "graphs/rows.h"
