# From the repository's root: docker build -f deploy/docker/Dockerfile -t streamdet .
FROM python:3.11-slim AS build
# "[ray]" for a Ray cluster.
ARG EXTRAS=""
COPY . /source
RUN python -m venv /opt/streamdet \
    && /opt/streamdet/bin/pip install --no-cache-dir "/source${EXTRAS}"

FROM python:3.11-slim
COPY --from=build /opt/streamdet /opt/streamdet
RUN groupadd --gid 10001 streamdet \
    && useradd --uid 10001 --gid 10001 --no-create-home streamdet \
    && install -d -o 10001 -g 10001 /var/cache/streamdet
ENV PATH=/opt/streamdet/bin:$PATH \
    XDG_CACHE_HOME=/var/cache/streamdet \
    NUMBA_CACHE_DIR=/var/cache/streamdet/numba
USER 10001:10001
# This bank has every kind of group, so searching with it compiles the detector for the build's CPU.
RUN --mount=source=tests/fixtures/bank-v2.npz,target=/bank.npz streamdet bench /bank.npz --seconds 0
# On another model of CPU it is compiled at the first start. Keep this to do that once.
VOLUME /var/cache/streamdet
EXPOSE 5555 5556 9464
HEALTHCHECK --interval=15s --start-period=300s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz')"]
ENTRYPOINT ["streamdet"]
CMD ["run", "/etc/streamdet/streamdet.toml"]
