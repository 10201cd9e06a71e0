//! Where a provider's key comes from: a command, a variable, or `agent login`.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::paths::{Paths, read_text, write_private};
use super::presets::Preset;
use super::{SetupError, secrets, variable};

const FORMAT: u32 = 1;
/// Enough to unlock a password manager.
const COMMAND_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Keys {
    file: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    keys: BTreeMap<String, String>,
}

impl Keys {
    pub(super) fn new(paths: &Paths) -> Self {
        Self { file: paths.credentials_file() }
    }

    /// The key, and where the user can change it.
    pub(super) fn find(&self, preset: &Preset) -> Result<Option<(String, String)>, SetupError> {
        Ok(self.look_up(preset)?.inspect(|(key, _)| secrets::learn(key)))
    }

    fn look_up(&self, preset: &Preset) -> Result<Option<(String, String)>, SetupError> {
        if let Some(command) = &preset.key_command {
            let key = run(command).map_err(|why| {
                SetupError::new(format!(
                    "{}: its key_command {why}. Try it in a shell.",
                    preset.name
                ))
            })?;
            return Ok(Some((key, "what key_command prints".into())));
        }
        if let Some(found) =
            preset.key_env.iter().find_map(|name| Some((variable(name)?, name.clone())))
        {
            return Ok(Some(found));
        }
        let stored = self.load()?.keys.remove(&preset.name);
        Ok(stored.map(|key| (key, format!("the key stored by `agent login {}`", preset.name))))
    }

    pub(super) fn stored_for(&self) -> Result<Vec<String>, SetupError> {
        Ok(self.load()?.keys.into_keys().collect())
    }

    pub(super) fn all_stored(&self) -> Result<Vec<String>, SetupError> {
        Ok(self.load()?.keys.into_values().collect())
    }

    /// `None` removes the key. Returns the file.
    pub(super) fn store(&self, provider: &str, key: Option<&str>) -> Result<PathBuf, SetupError> {
        key.inspect(|key| secrets::learn(key));
        let mut stored = self.load()?;
        stored.keys.remove(provider);
        stored.keys.extend(key.map(|key| (provider.into(), key.into())));
        let text = toml::to_string(&stored).map_err(|error| SetupError::new(error.to_string()))?;
        write_private(&self.file, &text).map(|()| self.file.clone())
    }

    fn load(&self) -> Result<Stored, SetupError> {
        let Some(text) = read_text(&self.file)? else {
            return Ok(Stored { version: FORMAT, keys: BTreeMap::new() });
        };
        // The parser's error would quote a key.
        toml::from_str(&text).ok().filter(|stored: &Stored| stored.version <= FORMAT).ok_or_else(
            || {
                let file = self.file.display();
                let advice = "Upgrade, or remove it and log in again";
                SetupError::new(format!("{file} is damaged or from a newer agent. {advice}."))
            },
        )
    }
}

/// The first line that `command` prints.
fn run(command: &str) -> Result<String, String> {
    let failed = |error: std::io::Error| format!("could not be run: {error}");
    // A file, since an agent that the command leaves behind would hold a pipe open.
    let mut printed = tempfile::tempfile().map_err(failed)?;
    let stdout = printed.try_clone().map_err(failed)?;
    let mut child = Command::new("sh")
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(stdout)
        .spawn()
        .map_err(failed)?;
    let deadline = Instant::now() + COMMAND_PATIENCE;
    let status = loop {
        match child.try_wait().map_err(failed)? {
            Some(status) => break status,
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
            None => {
                child.kill().and_then(|()| child.wait()).map_err(failed)?;
                return Err("did not end within a minute".into());
            }
        }
    };
    let mut text = String::new();
    std::io::Seek::rewind(&mut printed)
        .and_then(|()| printed.take(1 << 16).read_to_string(&mut text))
        .map_err(failed)?;
    match text.trim().lines().next() {
        _ if !status.success() => Err(format!("failed ({status})")),
        Some(key) => Ok(key.trim().into()),
        None => Err("printed nothing".into()),
    }
}
