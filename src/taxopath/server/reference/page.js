// Shows /openapi.json. All that it shows is appended as text, never as markup.

const LONGEST_REPLY = 20_000;
const spec = await (await fetch("/openapi.json")).json();
const schemas = spec.components.schemas;

function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const nameOf = (schema) => schema.$ref?.split("/").at(-1);
const jsonOf = (body) => body?.content?.["application/json"]?.schema;

function typeOf(schema) {
  const name = nameOf(schema);
  if (name) return el("a", { href: `#${name}`, onclick: () => (document.getElementById(name).open = true) }, name);
  if (schema.anyOf) return schema.anyOf.map((choice, place) => [place && " or ", typeOf(choice)]);
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" or ");
  return schema.items ? ["list of ", typeOf(schema.items)] : (schema.type ?? "any");
}

function row(name, schema, required, description = schema.description) {
  const notes = [required && "Required.", description, "default" in schema && `Default: ${JSON.stringify(schema.default)}.`];
  const cells = [el("code", {}, name), typeOf(schema), notes.filter(Boolean).join(" ")];
  return el("tr", {}, cells.map((cell) => el("td", {}, cell)));
}

function fields(given, isInput = false) {
  const schema = schemas[nameOf(given)] ?? given;
  if (!schema.properties) return el("p", {}, typeOf(schema));
  const rows = Object.entries(schema.properties).map(([name, own]) => row(name, own, isInput && schema.required?.includes(name)));
  return [schema.description && el("p", {}, schema.description), el("table", {}, rows)];
}

function trial(method, path, example) {
  const body = example && el("textarea", { value: JSON.stringify(example, null, 2), rows: 10, spellcheck: false, ariaLabel: "Body" });
  const shown = el("pre", { ariaLive: "polite" });
  async function send() {
    try {
      const reply = await fetch(path, { method, headers: { "content-type": "application/json" }, body: body?.value });
      const text = JSON.stringify(await reply.json(), null, 2);
      shown.textContent = `${reply.status}\n${text.slice(0, LONGEST_REPLY)}${text.length > LONGEST_REPLY ? " …" : ""}`;
    } catch {
      shown.textContent = "The server does not answer.";
    }
  }
  return [el("h3", {}, "Try it"), body, el("button", { onclick: send }, "Send"), shown];
}

function operation(method, path, { description, summary, parameters = [], requestBody, responses }) {
  const body = jsonOf(requestBody);
  const example = body && schemas[nameOf(body)]?.examples?.[0];
  const reply = jsonOf(responses[200] ?? responses[201]);
  const canTry = !parameters.some((one) => one.required) && (method === "GET" || example);
  return el(
    "details",
    { open: Boolean(example) },
    el("summary", {}, el("code", { className: "method" }, method), el("code", {}, path), el("span", {}, summary)),
    description && el("p", {}, description),
    parameters.length && [
      el("h3", {}, "Parameters"),
      el("table", {}, parameters.map((one) => row(one.name, one.schema, one.required, one.description))),
    ],
    body && [el("h3", {}, "Body"), fields(body, true)],
    reply && [el("h3", {}, "Reply"), fields(reply)],
    canTry && trial(method, path, example),
  );
}

document.querySelector("main").append(
  el("p", {}, spec.info.description),
  el("h2", {}, "Requests"),
  ...Object.entries(spec.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, details]) => operation(method.toUpperCase(), path, details)),
  ),
  el("h2", {}, "Shapes"),
  ...Object.entries(schemas).map(([name, schema]) =>
    el("details", { id: name }, el("summary", {}, el("code", {}, name)), fields(schema)),
  ),
);
