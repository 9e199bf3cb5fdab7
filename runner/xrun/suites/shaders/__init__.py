"""The executor for shaders: it compiles them to SPIR-V, and runs array cases on a Vulkan device.

It is no kind of suite. A kernel suite hands it the cases of its `@shader` descriptions.
"""
