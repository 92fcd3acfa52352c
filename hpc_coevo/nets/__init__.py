"""Networks on flat buffers, and the two engines that train them."""
