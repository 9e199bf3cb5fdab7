"""Machines are the places where commands run: the local one, a container or an SSH host.

Each can receive files (`put`), run commands (`run`) and send files back (`get`). None knows about test suites.
"""
