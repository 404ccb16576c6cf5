# One image for every service of docker-compose.yml.
FROM python:3.11.13-slim-bookworm

# nginx is the gateway, and curl runs the health checks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl nginx-light \
    && rm -rf /var/lib/apt/lists/*

# PyTorch's default wheels bring several gigabytes of CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY constraints.txt /source/
RUN pip install --no-cache-dir --constraint /source/constraints.txt \
    --no-deps --index-url "$TORCH_INDEX" torch torchvision
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source

# A federation's containers run as the owner of its keys, who has no account in the image.
RUN install --directory --mode 1777 /federation/state
ENV HOME=/tmp USER=fairshift PYTHONUNBUFFERED=1
USER 1000:1000
WORKDIR /federation
CMD ["fairshift", "--help"]
