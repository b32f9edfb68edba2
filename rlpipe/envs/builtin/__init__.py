"""rlpipe's own environments. Other code reaches them only by their Gymnasium ids."""
