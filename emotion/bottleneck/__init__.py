"""The stacked bottleneck network: its training on phones, and its features."""
