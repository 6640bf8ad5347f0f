# Serves the bundle, or the model of text, that is mounted at /model. It cannot train. See docs/deployment.md.

FROM python:3.11-slim AS build
COPY LICENSE /source/
COPY runtime /source/runtime
COPY src /source/src
RUN python -m venv /opt/novelpair && /opt/novelpair/bin/pip install --no-cache-dir "/source/runtime[serve,heic]"

FROM python:3.11-slim
COPY --from=build /opt/novelpair /opt/novelpair
RUN useradd --create-home --uid 10001 novelpair
USER 10001
ENV PATH=/opt/novelpair/bin:$PATH NOVELPAIR_CACHE=/home/novelpair/cache
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health', timeout=5)"]
# The token comes from NOVELPAIR_TOKEN at run time, so that it is never stored in the image.
ENTRYPOINT ["novelpair", "serve", "/model", "--host", "0.0.0.0", "--port", "8000"]
