"""The stages that turn a tile into a record's payload and back. `coder` composes them."""
