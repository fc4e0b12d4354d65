"""What the tests share: model writers, the reference interpreter, and checks for optional tools."""
