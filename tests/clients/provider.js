// A real OAuth provider on loopback, with a new signing key each time it starts. It prints its issuer.
// Usage: provider.js PORT. A token request may override claims with JSON in the header X-Claims.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer();
await new Promise((resolve) => server.listen(Number(process.argv[2]), "127.0.0.1", resolve));
const issuer = `http://127.0.0.1:${server.address().port}`;
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const client = (id) => ({
  client_id: id,
  client_secret: "secret",
  grant_types: ["client_credentials"],
  redirect_uris: [],
  response_types: [],
});
const provider = new Provider(issuer, {
  clients: ["owner", "partner", "stranger"].map(client),
  jwks: { keys: [{ ...key, kid: randomUUID() }] },
  features: {
    clientCredentials: { enabled: true },
    devInteractions: { enabled: false },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (ctx, audience) => ({
        audience,
        scope: "video:read video:other",
        accessTokenFormat: ctx.get("X-Format") || "jwt",
      }),
    },
  },
  formats: { customizers: { jwt: (ctx, _, jwt) => void Object.assign(jwt.payload, JSON.parse(ctx.get("X-Claims") || "{}")) } },
  ttl: { ClientCredentials: 600 },
});
let keyFetches = 0;
const serve = provider.callback();
server.on("request", (request, response) => {
  keyFetches += request.url === "/jwks";
  return request.url === "/key-fetches" ? response.end(String(keyFetches)) : serve(request, response);
});
console.log(issuer);
