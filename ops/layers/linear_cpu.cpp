#include "layers/linear_cpu.h"

#include "layers/layers.h"

namespace flexnet {

void linear(Context context, In rows, In weights, In bias, bool rectify, Out out) {
  with_float(rows, [&](auto zero) {
    using T = decltype(zero);
    Linear<T> layer(weights, bias);
    layer.prepare_forward();
    parallel_for(context, rows.shape[0], 2 * kLinearRows, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; row += kLinearRows) {
        layer.forward(rows.as<T>() + row * layer.inputs, lesser(kLinearRows, end - row), rectify,
                      out.as<T>() + row * layer.outputs);
      }
    });
  });
}

void linear_backward(Context context, In grad, In rows, In weights, In bias, In rectified,
                     Out grad_rows, Out grad_weights, Out grad_bias) {
  with_float(rows, [&](auto zero) {
    using T = decltype(zero);
    const Linear<T> layer(weights, bias);
    PartialSums<T> partials(layer.gradient_size());
    partials.gather(context, rows.shape[0], [&](int64_t begin, int64_t end, T* sums) {
      Buffer<T> passed(rectified ? kLinearRows * layer.outputs : 0);
      for (int64_t row = begin; row < end; row += kLinearRows) {
        const int64_t count = lesser(kLinearRows, end - row);
        const T* grads = grad.as<T>() + row * layer.outputs;
        if (rectified) {
          const T* results = rectified.as<T>() + row * layer.outputs;
          pass_rectifier(grads, results, count * layer.outputs, passed.data());
          grads = passed.data();
        }
        if (grad_rows) {
          layer.template pass_back<false>(grads, count, grad_rows.as<T>() + row * layer.inputs);
        }
        layer.add_gradient(grads, rows.as<T>() + row * layer.inputs, count, sums);
      }
    });
    partials.write(0, grad_weights);
    partials.write(layer.outputs * layer.inputs, grad_bias);
  });
}

}  // namespace flexnet
