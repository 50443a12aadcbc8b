ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${BASE} AS runtime
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates libgomp1 nfdump nfdump-sflow python3 tzdata \
    && rm -rf /var/lib/apt/lists/*

FROM runtime AS build
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-venv
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
# Such as [federation].
ARG EXTRAS=
RUN python3 -m venv /opt/botsieve \
    && /opt/botsieve/bin/pip install --no-cache-dir "/source${EXTRAS}"

FROM runtime
COPY --from=build /opt/botsieve /opt/botsieve
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/botsieve \
        --shell /usr/sbin/nologin botsieve \
    && install -d -o botsieve -g botsieve -m 0700 /var/lib/botsieve
# Compiled kernels are kept in the volume, so only the first start is slow.
ENV PATH=/opt/botsieve/bin:$PATH \
    NUMBA_CACHE_DIR=/var/lib/botsieve/cache \
    MPLCONFIGDIR=/var/lib/botsieve/cache
USER 10001:10001
WORKDIR /var/lib/botsieve
VOLUME /var/lib/botsieve
EXPOSE 2055/udp
ENTRYPOINT ["/opt/botsieve/bin/botsieve"]
CMD ["watch", "--netflow", "0.0.0.0:2055", "--state", "state"]
