//! The secret values that this process knows of, so that logs, traces and reports can leave them out.

use std::sync::{Mutex, Once};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde_json::Value;

use super::keys::Keys;
use super::{Paths, mcp_config, variable};
use crate::lock::lock;

const STAND_IN: &str = "[redacted]";
/// A shorter value would match ordinary words and numbers.
const MIN_BYTES: usize = 6;
/// A variable or a setting with one of these words in its name holds a secret.
const TELLING_WORDS: [&str; 9] =
    ["key", "apikey", "token", "secret", "password", "passwd", "pass", "webhook", "authorization"];

/// The longest first, since one may hold another.
static KNOWN: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(crate) fn scrub(text: &str) -> String {
    static SEARCHED: Once = Once::new();
    SEARCHED.call_once(search_surroundings);
    let known = lock(&KNOWN);
    let found = known.iter().filter(|secret| text.contains(*secret));
    found.fold(text.into(), |text: String, secret| text.replace(secret, STAND_IN))
}

pub(crate) fn learn(secret: &str) {
    // A server may echo the token without its `Bearer`.
    let whole = secret.trim();
    let token = whole.split_once(' ').map(|(_, token)| token.trim());
    let mut known = lock(&KNOWN);
    for secret in [whole].into_iter().chain(token) {
        if secret.len() >= MIN_BYTES && !known.iter().any(|other| other == secret) {
            let place = known.partition_point(|other| other.len() >= secret.len());
            known.insert(place, secret.into());
        }
    }
}

/// Learns the user name, the password and the query's values, if `text` is a URL.
pub(super) fn learn_from_url(text: &str) {
    let Some(url) = text.contains("://").then(|| Url::parse(text.trim()).ok()).flatten() else {
        return;
    };
    let (user, password) = (url.username(), url.password());
    let query = url.query().unwrap_or_default().split('&');
    let values = query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    // A name with no password is itself the key.
    for written in values.chain([password.unwrap_or(user)]) {
        learn(written);
        learn(&decoded(written));
    }
    if !user.is_empty() {
        let password = decoded(password.unwrap_or_default());
        learn(&BASE64_STANDARD.encode(format!("{}:{password}", decoded(user))));
    }
}

/// Goes by the names alone, so that it also covers settings that turn out to be wrong.
pub(super) fn learn_from_settings(settings: &Value) {
    walk(settings, "", false);
}

/// `guarded` is set within a table whose values are all secret.
fn walk(value: &Value, name: &str, guarded: bool) {
    let guarded = guarded || ["headers", "env"].contains(&name);
    match value {
        Value::Object(fields) if name.ends_with("_env") => {
            fields.values().for_each(|value| walk(value, name, guarded));
        }
        Value::Object(fields) => {
            for (inner, value) in fields {
                walk(value, &inner.to_lowercase(), guarded || name == "channels");
            }
        }
        Value::Array(items) => {
            // Such as `--token`, and then the token.
            let mut flag = None;
            for item in items {
                let joined = item.as_str().and_then(|text| text.strip_prefix('-')?.split_once('='));
                joined.inspect(|(flag, text)| learn_named(flag, text, false));
                walk(item, flag.unwrap_or(name), guarded);
                flag = item.as_str().filter(|text| text.starts_with('-') && joined.is_none());
            }
        }
        Value::String(text) if name.ends_with("_env") => match variable(text) {
            Some(value) => learn_named("", &value, name != "base_url_env"),
            // The key itself, where its variable's name belongs.
            None if text.contains('-') || text.len() > 24 && !text.contains('_') => learn(text),
            None => {}
        },
        Value::String(text) if !["kind", "key_command"].contains(&name) => {
            learn_named(name, &mcp_config::expand(text).unwrap_or_else(|_| text.clone()), guarded);
        }
        _ => {}
    }
}

fn learn_named(name: &str, value: &str, guarded: bool) {
    let is_telling = |word: &str| TELLING_WORDS.iter().any(|it| it.eq_ignore_ascii_case(word));
    let is_path = value.starts_with('/') && std::path::Path::new(value).exists();
    if !is_path && (guarded || name.split(['_', '-']).any(is_telling)) {
        learn(value);
        // A webhook's secret is the end of its path.
        let last_part = value.rsplit('/').next().filter(|part| part.len() >= 2 * MIN_BYTES);
        last_part.inspect(|part| learn(part));
    }
    learn_from_url(value);
}

fn search_surroundings() {
    for (name, value) in std::env::vars_os() {
        learn_named(&name.to_string_lossy(), &value.to_string_lossy(), false);
    }
    let stored = Paths::find().and_then(|paths| Keys::new(&paths).all_stored());
    stored.iter().flatten().for_each(|key| learn(key));
}

/// Without percent-encoding.
fn decoded(text: &str) -> String {
    let as_query = Url::parse(&format!("x:?v={}", text.replace('+', "%2B").replace('&', "%26")));
    let value = as_query.ok().and_then(|url| Some(url.query_pairs().next()?.1.into_owned()));
    value.unwrap_or_default()
}
