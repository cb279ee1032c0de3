"""Slow, plain decoders, written from the specifications in docs/ and not from the product."""
