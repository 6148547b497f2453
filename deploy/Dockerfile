# In the root of a clone: make dist && docker build -f deploy/Dockerfile -t streamctl .
FROM python:3.11-slim-bookworm AS build
# For example msk,avro
ARG EXTRAS=""
WORKDIR /src
COPY requirements.lock dist/*.whl ./
RUN python -m venv /opt/streamctl && /opt/streamctl/bin/pip install --no-cache-dir --only-binary :all: \
    --constraint requirements.lock "$(echo ./streamctl-*-abi3-manylinux*_"$(uname -m)".whl)${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/streamctl /opt/streamctl
USER 1000:1000
ENTRYPOINT ["/opt/streamctl/bin/streamctl"]
