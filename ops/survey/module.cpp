// A module of its own, without OpenMP, so that it loads without torch. It takes NumPy's arrays.
#include "common/binding.h"
#include "survey/survey.h"

NB_MODULE(survey, module) {
  flexnet::bind(module, "triangulate", &flexnet::triangulate);
  flexnet::bind(module, "cover_cells", &flexnet::cover_cells);
}
