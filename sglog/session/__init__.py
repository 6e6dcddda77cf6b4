"""One launch of a run: what stands between a logger's methods and the threads behind them."""
