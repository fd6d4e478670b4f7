# From the repository's root: docker build -f infra/Dockerfile -t driftline .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY driftline driftline
RUN python -m venv /opt/driftline \
    && /opt/driftline/bin/pip install --no-cache-dir -c constraints.txt '.[confluent]'

FROM python:3.13-slim
# LightGBM needs OpenMP. Debian keeps one version of a package, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home driftline \
    && install -d -o driftline /var/cache/driftline
COPY --from=build /opt/driftline /opt/driftline
# Kernels are compiled for the processor at hand, on the first start, into this cache.
ENV PATH=/opt/driftline/bin:$PATH NUMBA_CACHE_DIR=/var/cache/driftline
USER 10001
WORKDIR /home/driftline
EXPOSE 8000
ENTRYPOINT ["driftline"]
CMD ["--help"]
