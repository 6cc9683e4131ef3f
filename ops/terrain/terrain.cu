#include "common/launch.cuh"
#include "terrain/rows.h"
