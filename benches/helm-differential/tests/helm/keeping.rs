//! A render over an earlier one keeps its generated values, or says that it could not.

use base64::prelude::{BASE64_STANDARD, Engine};
use helm_differential::{Published, objects_of, request};
use nyl_helm::compare::read_stream;
use nyl_helm::generated::{Fate, Obstacle};
use nyl_helm::{Chart, ChartRequest, Rendered};
use nyl_yaml::Value;

use crate::probe::{files, stream_of};

/// A render of a chart whose only templates are `a.yaml` and, after a line `====`, `b.yaml`.
struct Render {
    rendered: Rendered,
    objects: Vec<Value>,
}

fn render_with(templates: &str, baseline: &mut Published, seed: Option<[u8; 32]>) -> Render {
    let (first, second) = templates.split_once("====\n").unwrap_or((templates, ""));
    let chart = Chart::load(&files([
        ("templates/a.yaml", first),
        ("templates/b.yaml", second),
    ]));
    let request = ChartRequest {
        seed,
        ..request(&Value::Null)
    };
    let rendered = chart.unwrap().render_over(&request, baseline).unwrap();
    let objects = objects_of(&rendered.manifests);
    let reread = Vec::from_iter(read_stream(&stream_of(&rendered)));
    assert_eq!(objects_of(&reread), objects);
    Render { rendered, objects }
}

fn render(templates: &str) -> Render {
    render_with(templates, &mut Published::default(), None)
}

impl Render {
    /// Renders over this one, with every call moved to another place in its file.
    fn then(&self, templates: &str) -> Self {
        self.then_rotating(templates, &[])
    }

    fn then_rotating(&self, templates: &str, rotated: &[&str]) -> Self {
        let mut baseline = Published::new(self.objects.clone());
        baseline.rotated = rotated.iter().map(|name| (*name).into()).collect();
        let moved = format!("{{{{/* A note. */}}}}\n{templates}");
        render_with(&moved, &mut baseline, None)
    }

    fn object(&self, name: &str) -> &Value {
        let mut objects = self.objects.iter();
        objects.find(|it| it["metadata"]["name"] == name).unwrap()
    }

    /// Returns a value of a Secret, in plain text.
    fn get(&self, name: &str, key: &str) -> String {
        let object = self.object(name);
        match object["data"][key].as_str() {
            Some(text) => String::from_utf8(BASE64_STANDARD.decode(text).unwrap()).unwrap(),
            None => object["stringData"][key].as_str().unwrap().into(),
        }
    }

    /// Lists the fields that were not kept, each as `name.key` with its fate.
    fn changes(&self) -> Vec<(String, Fate)> {
        let mut changes = Vec::new();
        for object in &self.rendered.generated {
            for field in object.fields.iter().filter(|it| it.fate != Fate::Kept) {
                let path = field.path.to_string();
                let key = path.rsplit('.').next().unwrap();
                changes.push((format!("{}.{key}", object.name.name), field.fate));
            }
        }
        changes
    }

    #[track_caller]
    fn assert_changes(&self, expected: &[(&str, Fate)]) {
        let expected: Vec<_> = expected
            .iter()
            .map(|(at, it)| (at.to_string(), *it))
            .collect();
        assert_eq!(self.changes(), expected);
    }
}

fn secret(name: &str, fields: &[&str]) -> String {
    let head = format!("---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\n");
    format!("{head}stringData:\n  {}\n", fields.join("\n  "))
}

fn rotated(why: Obstacle) -> Fate {
    Fate::Rotated { why }
}

#[test]
fn every_kind_of_value_is_kept_however_it_is_printed() {
    let pipelines = [
        "randAlphaNum 16",
        "randAlpha 1",
        "randAscii 30",
        "randAscii 30 | toJson",
        "randNumeric 12",
        "shuffle `abcdefghijklmnopqrstuvwxyz` | trunc 10",
        "randBytes 24",
        "randBytes 24 | b64dec | b64enc | b64enc",
        "randInt 0 100000",
        "uuidv4",
        "uuidv4 | replace `-` ``",
        "randAlphaNum 10 | b64enc | b64enc",
        "randAlphaNum 10 | b32enc",
        "randAlphaNum 20 | lower",
        "randAlphaNum 20 | upper | trunc 7",
        "randAlphaNum 20 | sha256sum",
        "randAlphaNum 20 | sha1sum | trunc 12 | b64enc",
        "randAlphaNum 20 | adler32sum",
        "print (randAlpha 1) (randAlphaNum 9)",
        "print (randAlpha 1 | lower) `_` (randAscii 12 | substr 5 12) | shuffle",
        "printf `postgres://app:%s@db/app` (randAlphaNum 12)",
        "printf `{\"auth\":\"%s\"}` (printf `app:%s` (randAlphaNum 12) | b64enc) | b64enc",
        "printf `%s %s` (randAlphaNum 9) (randAlphaNum 9)",
        "htpasswd `app` `given`",
        "bcrypt (randAlphaNum 12) | replace `$2a$` `$2y$`",
        "encryptAES `key` `text`",
        "encryptAES `key` (randAlpha 9)",
        "genPrivateKey `ecdsa`",
        "genPrivateKey `ed25519` | indent 4",
        "genPrivateKey `ed25519` | toJson",
        "genPrivateKey `ed25519` | sha256sum",
        "now",
        "now | unixEpoch",
        "now | dateModify `24h` | date `Mon, 02 Jan 2006 15:04:05.000000` | b64enc",
    ];
    for pipeline in pipelines {
        let template = secret(
            "s",
            &[&format!("a: {{{{ {pipeline} | toString | toJson }}}}")],
        );
        let is_slow = pipeline.contains("bcrypt") || pipeline.contains("htpasswd");
        for seed in 0..if is_slow { 1 } else { 20 } {
            let first = render_with(&template, &mut Published::default(), Some([seed; 32]));
            first.assert_changes(&[("s.a", Fate::New)]);
            let second = first.then(&template);
            assert_eq!(second.objects, first.objects, "{pipeline}");
            assert_eq!(second.changes(), [], "{pipeline}");
        }
    }
}

#[test]
fn a_number_stays_a_number_while_it_is_in_its_range() {
    let port = |range| secret("s", &[&format!("port: {{{{ randInt {range} }}}}")]);
    let first = render(&port("1000 9000"));
    assert_eq!(first.then(&port("1000 9999")).objects, first.objects);
    let moved = first.then(&port("30000 32000"));
    moved.assert_changes(&[("s.port", rotated(Obstacle::Unsuitable))]);
    assert!(moved.object("s")["stringData"]["port"].as_i64().unwrap() >= 30000);
}

#[test]
fn a_shuffled_text_follows_what_is_shuffled() {
    let template = |text| secret("s", &[&format!("a: {{{{ shuffle `{text}` }}}}")]);
    let first = render(&template("abcdefghijkl"));
    assert_eq!(first.then(&template("abcdefghijkl")).objects, first.objects);
    let changed = first.then(&template("abcdefghijkz"));
    assert!(changed.get("s", "a").contains('z'));
    changed.assert_changes(&[("s.a", rotated(Obstacle::Unsuitable))]);
}

#[test]
fn a_seed_does_not_win_over_the_baseline_nor_over_a_rotation() {
    let template = secret("s", &["a: {{ randAlpha 12 }}"]);
    let unseeded = render(&template);
    let mut baseline = Published::new(unseeded.objects.clone());
    assert_eq!(
        render_with(&template, &mut baseline, Some([1; 32])).objects,
        unseeded.objects
    );

    let seeded = render_with(&template, &mut Published::default(), Some([1; 32]));
    let mut baseline = Published::new(seeded.objects.clone());
    baseline.rotated.push("s".into());
    assert_ne!(
        render_with(&template, &mut baseline, Some([1; 32])).objects,
        seeded.objects
    );
}

#[test]
fn the_text_around_a_value_follows_the_chart() {
    let cases = [
        (
            "postgres://app:%s@old/app",
            "postgres://other:%s@new:5432/app?ssl",
        ),
        (
            "host = a\\npassword = %s\\n",
            "# A note.\\nhost = bb\\npassword = %s\\nport = 1\\n",
        ),
        (
            "{\\\"size\\\":1,\\\"token\\\":\\\"%s\\\"}",
            "{\\\"token\\\":\\\"%s\\\",\\\"size\\\":20}",
        ),
    ];
    for draw in [
        "randAlphaNum 24",
        "randAlphaNum 24 | lower",
        "randAlphaNum 9 | sha1sum",
    ] {
        for (before, after) in cases {
            let template = |format| {
                let text = format!("printf \"{format}\" ({draw})");
                secret("s", &[&format!("a: {{{{ {text} | b64enc }}}}")])
                    .replace("stringData", "data")
            };
            let first = render(&template(before));
            let second = first.then(&template(after));
            let text = first.get("s", "a");
            let words = text.split(|next: char| !next.is_ascii_alphanumeric());
            let value = words.max_by_key(|word| word.len()).unwrap();
            let expected = after
                .replace("%s", value)
                .replace("\\n", "\n")
                .replace('\\', "");
            assert_eq!(second.get("s", "a"), expected, "{draw}");
            second.assert_changes(&[]);
        }
    }
}

#[test]
fn a_new_line_does_not_take_the_password_of_its_neighbour() {
    let old = "a: |\n    one_password = {{ randAlphaNum 24 }}";
    let new =
        "a: |\n    two_password = {{ randAlphaNum 24 }}\n    one_password = {{ randAlphaNum 24 }}";
    let first = render(&secret("s", &[old]));
    let second = first.then(&secret("s", &[new]));
    let text = second.get("s", "a");
    assert!(text.ends_with(&first.get("s", "a")));
    assert_eq!(text.matches(&first.get("s", "a")[15..39]).count(), 1);
    second.assert_changes(&[("s.a", Fate::New)]);
}

#[test]
fn a_value_that_cannot_be_found_again_is_reported() {
    let first = render(&secret("s", &["a: 'token={{ randAlphaNum 24 }};'"]));
    let second = first.then(&secret("s", &["a: '<key>{{ randAlphaNum 30 }}</key>'"]));
    second.assert_changes(&[("s.a", rotated(Obstacle::NotFound))]);
}

#[test]
fn a_value_is_kept_through_another_length_encoding_and_place_in_a_list() {
    let pod = |env| format!("---\nkind: Pod\nmetadata: {{name: p}}\nenv: [{env}]\n");
    let token = "{name: TOKEN, value: x{{ randAlpha 12 }}}";
    let first = render(&(secret("s", &["a: {{ randAlpha 10 }}"]) + &pod(token)));
    let encoded = secret("s", &["a: {{ randAlpha 32 | b64enc }}"]).replace("stringData", "data");
    let second = first.then(&(encoded + &pod(&format!("{{name: OTHER, value: b}}, {token}"))));
    assert_eq!(second.get("s", "a"), first.get("s", "a"));
    assert_eq!(second.object("p")["env"][1], first.object("p")["env"][0]);
    second.assert_changes(&[]);
}

#[test]
fn what_is_derived_from_a_kept_value_is_computed_again() {
    let start = "{{ $p := randAlphaNum 16 }}\n".to_owned() + &secret("s", &["a: {{ $p | quote }}"]);
    let derived = secret(
        "t",
        &[
            "sum: {{ print $p 2 | sha256sum | quote }}",
            "url: u:{{ $p }}@h",
        ],
    );
    let first = render(&start);
    let second = first.then(&(start + &derived));
    let password = first.get("s", "a");
    let expected = render(&format!("{{{{ $p := `{password}` }}}}\n{derived}"));
    assert_eq!(second.object("t"), expected.object("t"));
    second.assert_changes(&[]);
}

#[test]
fn a_value_that_is_set_wins_and_its_hash_follows() {
    let template = |password| {
        let fields = ["a: {{ $p | quote }}", "hash: {{ bcrypt $p }}"];
        format!("{{{{ $p := {password} }}}}\n{}", secret("s", &fields))
    };
    let first = render(&template("randAlphaNum 16"));
    let second = first.then(&template("`chosen`"));
    assert_eq!(second.get("s", "a"), "chosen");
    assert!(bcrypt::verify("chosen", &second.get("s", "hash")).unwrap());
    second.assert_changes(&[("s.hash", Fate::New)]);
}

#[test]
fn a_value_of_which_only_a_digest_is_published_cannot_go_anywhere_new() {
    let template =
        |fields: &[&str]| "{{ $p := randAlphaNum 16 }}\n".to_owned() + &secret("s", fields);
    let sum = "sum: {{ sha256sum $p | quote }}";
    let first = render(&template(&[sum]));

    let copied = first.then(&template(&[sum, "again: {{ sha256sum $p | quote }}"]));
    assert_eq!(copied.get("s", "again"), first.get("s", "sum"));
    copied.assert_changes(&[]);
    for other in ["other: {{ $p | quote }}", "other: {{ sha1sum $p | quote }}"] {
        let changes = [("s.other", Fate::New), ("s.sum", rotated(Obstacle::OneWay))];
        first
            .then(&template(&[sum, other]))
            .assert_changes(&changes);
    }
}

#[test]
fn two_values_that_become_one_are_a_rotation() {
    let first = render(&secret(
        "s",
        &["a: {{ randAlpha 12 }}", "b: {{ randAlpha 12 }}"],
    ));
    let joined =
        "{{ $p := randAlpha 12 }}\n".to_owned() + &secret("s", &["a: {{ $p }}", "b: {{ $p }}"]);
    first
        .then(&joined)
        .assert_changes(&[("s.b", rotated(Obstacle::Conflict))]);
}

#[test]
fn a_checksum_of_a_second_draw_changes_only_with_its_secret() {
    let template = |user: &str, other: &str| {
        let sum = "{{ include (print .Template.BasePath `/a.yaml`) . | sha256sum | quote }}";
        secret(
            "s",
            &[
                "password: {{ randAlphaNum 16 | quote }}",
                &format!("user: {user}"),
            ],
        ) + &format!("====\nkind: Pod\nmetadata: {{name: p, annotations: {{sum: {sum}}}}}\n")
            + &secret("other", &[&format!("unrelated: {other}")])
    };
    let first = render(&template("a", "a"));
    assert_eq!(
        first.then(&template("a", "b")).object("p"),
        first.object("p")
    );

    let changed = first.then(&template("b", "a"));
    assert_ne!(changed.object("p"), first.object("p"));
    assert_eq!(changed.objects, first.then(&template("b", "a")).objects);
    assert_eq!(changed.objects, changed.then(&template("b", "a")).objects);
    changed.assert_changes(&[]);

    let requested = first.then_rotating(&template("a", "a"), &["s"]);
    assert_ne!(requested.object("p"), first.object("p"));
}

#[test]
fn a_rotation_renews_one_object_and_what_shares_its_values() {
    let template = "{{ $p := randAlphaNum 16 }}\n".to_owned()
        + &secret(
            "s",
            &["a: {{ $p | quote }}", "b: {{ uuidv4 | sha1sum | quote }}"],
        )
        + &secret(
            "shared",
            &["own: {{ randAlpha 9 }}", "sum: {{ sha256sum $p | quote }}"],
        );
    let first = render(&template);
    let second = first.then_rotating(&template, &["s"]);
    for (name, key) in [("s", "a"), ("s", "b"), ("shared", "sum")] {
        assert_ne!(second.get(name, key), first.get(name, key));
    }
    assert_eq!(second.get("shared", "own"), first.get("shared", "own"));
    second.assert_changes(&["s.a", "s.b", "shared.sum"].map(|at| (at, Fate::Requested)));
}

#[test]
fn generated_names_are_kept_with_what_refers_to_them() {
    let template =
        "{{ range $role := list `a` `b` }}{{ $name := print `job-` (randAlphaNum 5 | lower) }}\n"
            .to_owned()
            + &secret(
                "{{ $name }}",
                &["role: {{ $role }}", "password: {{ randAlpha 12 }}"],
            )
            + "---\nkind: Pod\nmetadata: {name: {{ $role }}}\nsecretName: {{ $name }}\n{{ end }}";
    let first = render(&template);
    let second = first.then(&template);
    assert_eq!(second.objects, first.objects);
    second.assert_changes(&[]);
}

#[test]
fn chance_that_decides_the_objects_is_reported() {
    let template = "{{ $n := randInt 1 1000000 }}".to_owned()
        + &secret("s", &["n: {{ $n }}"])
        + "{{ range until (int (div $n 500000)) }}---\nkind: Pod\n{{ end }}";
    let second = render(&template).then(&template);
    assert_eq!(
        second.changes()[0],
        ("s.".into(), rotated(Obstacle::DecidesShape))
    );
}

/// A CA whose key is not printed, a server's certificate for `names`, and a webhook that trusts it.
fn certificates(names: &str, authority_fields: &[&str]) -> String {
    let start = format!(
        "{{{{ $ca := genCAWithKey `ca` 30 (genPrivateKey `ecdsa`) }}}}\n\
         {{{{ $own := genSignedCertWithKey `web` (list `10.0.0.1`) (list {names}) 30 $ca (genPrivateKey `ecdsa`) }}}}\n"
    );
    let authority = [&["crt: {{ $ca.Cert | quote }}"], authority_fields].concat();
    start
        + &secret("ca", &authority)
        + &secret(
            "tls",
            &[
                "crt: {{ $own.Cert | quote }}",
                "key: {{ $own.Key | quote }}",
            ],
        )
}

#[test]
fn a_certificate_is_kept_until_it_needs_other_names() {
    let first = render(&certificates("`a`", &[]));
    let second = first.then(&certificates("`a`", &[]));
    assert_eq!(second.objects, first.objects);
    second.assert_changes(&[]);
    assert!(second.rendered.generated[0].fields[0].expires.is_some());

    let renamed = first.then(&certificates("`a` `b`", &[]));
    renamed.assert_changes(&[
        ("ca.crt", rotated(Obstacle::AuthorityKeyMissing)),
        ("tls.crt", rotated(Obstacle::CertificateNames)),
    ]);
    assert_eq!(renamed.get("tls", "key"), first.get("tls", "key"));
    // A certificate is kept only if it matches its key and its authority.
    renamed
        .then(&certificates("`a` `b`", &[]))
        .assert_changes(&[]);
}

#[test]
fn an_authority_whose_key_is_published_signs_again() {
    let key = ["key: {{ $ca.Key | quote }}"];
    let first = render(&certificates("`a`", &key));
    let renamed = first.then(&certificates("`b`", &key));
    renamed.assert_changes(&[("tls.crt", rotated(Obstacle::CertificateNames))]);
    assert_eq!(renamed.object("ca"), first.object("ca"));
    renamed.then(&certificates("`b`", &key)).assert_changes(&[]);
}

#[test]
fn a_certificate_that_does_not_fit_its_key_or_authority_is_not_kept() {
    let template = certificates("`a`", &["key: {{ $ca.Key | quote }}"]);
    let other = render(&template);
    for (at, key, why) in [
        (1, "key", Obstacle::CertificateKey),
        (0, "", Obstacle::CertificateSigner),
    ] {
        let mut mixed = render(&template);
        if key.is_empty() {
            mixed.objects[at] = other.objects[at].clone();
        } else {
            mixed.objects[at]["stringData"][key] = other.objects[at]["stringData"][key].clone();
        }
        mixed
            .then(&template)
            .assert_changes(&[("tls.crt", rotated(why))]);
    }
}

#[test]
fn only_passwords_and_keys_are_secret() {
    let template =
        "{{ $p := randAlphaNum 16 }}{{ $ca := genCAWithKey `ca` 1 (genPrivateKey `ecdsa`) }}\n"
            .to_owned()
            + &secret(
                "s-{{ randAlpha 9 | lower }}",
                &[
                    "password: {{ $p | quote }}",
                    "token: {{ randAlpha 9 | sha1sum | quote }}",
                    "key: {{ $ca.Key | quote }}",
                    "crt: {{ $ca.Cert | quote }}",
                    "hash: {{ bcrypt $p }}",
                    "time: {{ now | quote }}",
                ],
            )
            + "---\nkind: Pod\nmetadata: {annotations: {roll: {{ randAlpha 9 }}, sum: x{{ sha256sum $p }}}}\n\
           id: {{ uuidv4 }}\nurl: u:{{ $p }}@h\nenv: [{name: API_KEY, value: {{ uuidv4 }}}]";
    let generated = render(&template).rendered.generated;
    let fields = generated.iter().flat_map(|object| &object.fields);
    let secrets: Vec<_> = fields
        .filter(|it| it.is_secret)
        .map(|it| it.path.to_string())
        .collect();
    let expected = [
        "stringData.key",
        "stringData.password",
        "stringData.token",
        "env[0].value",
        "url",
    ];
    assert_eq!(secrets, expected);
}

#[test]
fn the_apis_that_a_chart_misses_are_listed() {
    let template = "a: {{ range list `v1` `x/v1` }}{{ $.Capabilities.APIVersions.Has . }}{{ end }}";
    assert_eq!(
        Vec::from_iter(render(template).rendered.missing_api_versions),
        ["x/v1"]
    );
}

#[test]
fn a_quote_at_any_place_of_an_escaped_value_does_not_cut_it_short() {
    let template = secret("s", &["a: {{ randAscii 30 | toJson | toJson }}"]);
    let mut earlier = render(&template).objects;
    for place in 20..50 {
        let start = String::from_iter("gL,4(x+Y".chars().cycle().take(place));
        earlier[0]["stringData"]["a"] = format!(r#""{start}\"3:""#).into();
        for seed in 0..5 {
            let baseline = &mut Published::new(earlier.clone());
            let again = render_with(&template, baseline, Some([seed; 32]));
            assert_eq!(again.objects, earlier, "seed {seed}");
        }
    }
}
