FROM python:3.11-slim AS base
ENV PATH=/opt/tallywood/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/tallywood \
    TALLYWOOD_DATA_DIR=/data \
    PYTHONUNBUFFERED=1

FROM base AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/tallywood
ARG EXTRAS=postgres,s3,dask
RUN pip install --no-cache-dir -c constraints.txt ".[$EXTRAS]"
RUN cp docker/launch.py /opt/tallywood/launch.py
# Numba files kernels under their source's path, so the installed copy must be the one that is imported.
WORKDIR /
RUN python /opt/tallywood/launch.py python -c "from tallywood import training; training.warm_up()"

FROM base
RUN useradd --uid 10001 --create-home tallywood && install -d -o tallywood -g tallywood /data
COPY --from=build /opt/tallywood /opt/tallywood
# Numba reads its cache only from a folder that it may write to.
COPY --from=build --chown=10001:10001 /var/cache/tallywood /var/cache/tallywood
USER 10001
WORKDIR /home/tallywood
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/health', trust_env=False).raise_for_status()"]
ENTRYPOINT ["python", "/opt/tallywood/launch.py"]
CMD ["tallywood", "serve", "--host", "0.0.0.0"]
