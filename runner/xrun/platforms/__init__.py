"""What xrun builds for and with. Only this package and `toolchains` know how one platform differs from another."""
