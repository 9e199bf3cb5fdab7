# xrun itself, for macOS and Windows. README.md has the command that runs it.
# Cross compilers and QEMU are fetched on first use, into the volume at /cache.
ARG BASE=debian:bookworm-slim
FROM $BASE
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    ca-certificates cmake g++ git make ninja-build openssh-client pkg-config python3-venv strace \
 && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml constraints.txt README.md /opt/xrun/
COPY runner /opt/xrun/runner
COPY kernels /opt/xrun/kernels
COPY images /opt/xrun/images
RUN python3 -m venv /opt/xrun/venv \
 && PIP_CONSTRAINT=/opt/xrun/constraints.txt /opt/xrun/venv/bin/pip install --no-cache-dir /opt/xrun \
 && mkdir -m 1777 /cache
ENV XRUN_CACHE=/cache
WORKDIR /project
ENTRYPOINT ["/opt/xrun/venv/bin/xrun"]
