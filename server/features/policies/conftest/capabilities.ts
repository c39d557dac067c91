// A pool's admin writes policies, and they run on the server with a plan's secrets as their input. So they get only the
// built-in functions that compute. conftest takes a list of what is allowed, and cannot print its own, so that list is
// here. It leaves out http.send, net.lookup_ip_addr, opa.runtime, and the functions that can be made to open a file or
// a URL: conftest's parse_* and those for JSON Schema.

/** The names of the functions, by the number of their arguments. */
const FUNCTIONS = [
  "time.now_ns rego.metadata.chain rego.metadata.rule",

  `abs ceil floor round to_number bits.negate count sum product max min sort union intersection array.reverse
   array.flatten object.keys object.union_n is_array is_boolean is_null is_number is_object is_set is_string type_name
   lower upper trim_space strings.reverse regex.is_valid glob.quote_meta json.marshal json.unmarshal json.is_valid
   yaml.marshal yaml.unmarshal yaml.is_valid base64.encode base64.decode base64.is_valid base64url.encode
   base64url.encode_no_pad base64url.decode hex.encode hex.decode urlquery.encode urlquery.encode_object
   urlquery.decode urlquery.decode_object crypto.md5 crypto.sha1 crypto.sha256
   crypto.parse_private_keys crypto.x509.parse_certificates crypto.x509.parse_and_verify_certificates
   crypto.x509.parse_certificate_request crypto.x509.parse_rsa_private_key io.jwt.decode net.cidr_expand
   net.cidr_is_valid net.cidr_merge semver.is_valid time.clock time.date time.weekday time.format
   time.parse_duration_ns time.parse_rfc3339_ns units.parse units.parse_bytes uuid.parse trace
   internal.template_string`,

  `eq assign equal neq gt gte lt lte plus minus mul div rem and or internal.member_2 bits.and bits.or bits.xor bits.lsh
   bits.rsh numbers.range array.concat object.filter object.remove object.subset object.union json.filter json.patch
   json.remove json.marshal_with_options concat contains startswith endswith format_int indexof indexof_n split sprintf
   trim trim_left trim_right trim_prefix trim_suffix strings.any_prefix_match strings.any_suffix_match strings.count
   strings.render_template strings.replace_n regex.match regex.split regex.globs_match graph.reachable
   graph.reachable_paths crypto.hmac.equal crypto.hmac.md5 crypto.hmac.sha1 crypto.hmac.sha256 crypto.hmac.sha512
   crypto.x509.parse_keypair net.cidr_contains net.cidr_contains_matches net.cidr_intersects semver.compare time.diff
   time.parse_ns`,

  `internal.member_3 numbers.range_step array.slice object.get replace substring regex.find_n regex.replace
   regex.find_all_string_submatch_n glob.match`,

  "regex.template_match time.add_date",
];

const ANY = { type: "any" };

/** Builds the file for conftest's --capabilities. The functions check their arguments' types when they are called. */
export function buildCapabilities(): string {
  const declare = (name: string, decl: object) => ({ name, decl: { type: "function", ...decl } });
  const functions = FUNCTIONS.flatMap((names, count) =>
    names.split(/\s+/).map((name) => declare(name, { args: Array(count).fill(ANY), result: ANY })),
  );
  return JSON.stringify({
    builtins: [
      ...functions,
      { ...declare("walk", { args: [ANY], result: ANY }), relation: true },
      declare("print", { variadic: ANY }),
      declare("internal.print", { args: [ANY] }),
    ],
    features: ["rego_v1", "keywords_in_refs", "template_strings"],
    allow_net: [],
  });
}
