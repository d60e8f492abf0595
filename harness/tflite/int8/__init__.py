"""An int8 that keeps its answers: what is done before and after LiteRT's quantizer."""
