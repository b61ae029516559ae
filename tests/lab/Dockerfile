# The real Meadow of the compose file's "lab" profile. It is for trying things out.
FROM node:20-bookworm-slim
WORKDIR /lab
COPY package.json model.json server.js ./
RUN npm install --ignore-scripts
USER 1000
ENV TZ=UTC LAB_HOST=0.0.0.0
HEALTHCHECK --interval=5s --start-period=20s \
    CMD ["node", "-e", "fetch('http://127.0.0.1:8086/1.0/Books/Count').then((r) => process.exit(r.ok ? 0 : 1))"]
CMD ["node", "--no-deprecation", "server.js"]
