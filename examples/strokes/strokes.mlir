// Tells which way a stroke in an 8x8 picture runs. Four 3x3 filters each look for one direction, the
// strongest answer of each is kept, and a softmax compares them. The weights are designed, not trained.

!pixel = !quant.uniform<i8:f32, 0.00390625:-128>
!weight = !quant.uniform<i8:f32, 0.5>
!response = !quant.uniform<i8:f32, 0.015625:-128>

func.func @main(%picture: tensor<1x8x8x1x!pixel> {irc.name = "picture"})
    -> (tensor<1x4x!pixel> {irc.name = "direction"}) {
  %filters = graph.constant dense<[
    -1, -1, -1,   2,  2,  2,  -1, -1, -1,  // horizontal
    -1,  2, -1,  -1,  2, -1,  -1,  2, -1,  // vertical
     2, -1, -1,  -1,  2, -1,  -1, -1,  2,  // falling
    -1, -1,  2,  -1,  2, -1,   2, -1, -1   // rising
  ]> : tensor<4x3x3x1x!weight>
  %responses = graph.conv2d %picture, %filters {pads = [1, 1, 1, 1], layer = "filters"} : tensor<1x8x8x4x!response>
  %best = graph.max_pool2d %responses {window = [8, 8], layer = "strongest"} : tensor<1x1x1x4x!response>
  %scores = graph.reshape %best {layer = "flatten"} : tensor<1x4x!response>
  %direction = graph.softmax %scores {beta = 2.0, layer = "compare"} : tensor<1x4x!pixel>
  func.return %direction : tensor<1x4x!pixel>
}
