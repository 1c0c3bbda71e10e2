"""Regularisers that work with every design: augmentations of D's inputs, and penalties on D."""
