// Mixes three readings into two, limits them, and corrects them with a cubic curve.

func.func @main(%readings: tensor<1x3xf32> {irc.name = "readings"}) -> (tensor<1x2xf32> {irc.name = "levels"}) {
  %weights = graph.constant dense<[0.5, 0.25, 0.125, -0.25, 0.5, 0.0]> : tensor<2x3xf32>
  %mixed = graph.dense %readings, %weights {layer = "mix"} : tensor<1x2xf32>
  %limited = graph.clamp %mixed {clamp = [-1.0, 1.0], layer = "limit"} : tensor<1x2xf32>
  %levels = curves.polynomial %limited [0.5, 1.0, -0.25, 0.125] {layer = "correct"} : tensor<1x2xf32>
  func.return %levels : tensor<1x2xf32>
}
