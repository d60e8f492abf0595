"""Users' inputs, labels and boxes."""
