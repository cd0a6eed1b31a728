// The API's description in Swagger UI, signed in with the console's key.

import { storedKey } from "./lib/session.js";

const ui = SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#swagger-ui",
  deepLinking: true,
  tryItOutEnabled: true,
  validatorUrl: null,
  onComplete: () => storedKey() && ui.preauthorizeApiKey("key", storedKey()),
});
