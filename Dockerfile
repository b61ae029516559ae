FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY alembic alembic
COPY app app
RUN python -m venv /opt/bridge \
    && /opt/bridge/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres,mysql,notify]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --no-create-home bridge \
    && install --directory --owner bridge /data
COPY --from=build /opt/bridge /opt/bridge
# With an arena for each thread, glibc keeps far more freed memory after large records.
ENV PATH=/opt/bridge/bin:$PATH \
    MALLOC_ARENA_MAX=1 \
    BRIDGE_HOST=0.0.0.0
USER 10001
# The SQLite database, .meadow.config.json and hook modules are looked for here.
WORKDIR /data
VOLUME /data
EXPOSE 8000
# Unlike urllib, http.client asks no proxy.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h, os, sys; p = os.getenv('BRIDGE_PORT', ''); c = h.HTTPConnection('127.0.0.1', int(p) if p.isdigit() else 8000, timeout=4); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["meadow-bridge"]
CMD ["serve"]
