"""Looking inside one recurrent layer, ours or torch.nn's: gradient flow, spectral radius and heat maps."""
