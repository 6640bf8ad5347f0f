"""The layouts of the public benchmarks."""
