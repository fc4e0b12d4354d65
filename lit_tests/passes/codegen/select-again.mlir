// RUN: irc-opt %s -p 'select-kernels{target=cortex-m4}' | filecheck %s --check-prefix=SAME
// RUN: irc-opt %s -p 'select-kernels{target=cortex-m55}' | filecheck %s --check-prefix=OTHER

// A choice stands for the target that it was made for, unless there is no such kernel any more.
// SAME: irc.kernel = "portable_dense"
// SAME: irc.kernel = "dsp_dense"
// OTHER-COUNT-2: irc.kernel = "helium_dense"
!q = !quant.uniform<i8:f32, 0.5>
builtin.module attributes {irc.target = "cortex-m4", irc.features = ""} {
  func.func @main(%x: tensor<1x64x!q>) -> tensor<1x64x!q> {
    %w = graph.constant dense<3> : tensor<64x64x!quant.uniform<i8:f32, 0.01>>
    %a = graph.dense %x, %w {irc.kernel = "portable_dense"} : tensor<1x64x!q>
    %b = graph.dense %a, %w {irc.kernel = "retired"} : tensor<1x64x!q>
    func.return %b : tensor<1x64x!q>
  }
}
