//! `agent mcp`: lists the servers, and edits the user's `config.toml` with its comments kept.

use toml_edit::{InlineTable, Item, Table, value};

use super::{
    Config, Flags, Paths, ProjectConfig, SetupError, config_edit, did_you_mean, mcp_config,
};
use crate::core::Severity;

const TABLE: &str = "mcp_servers";

#[derive(clap::Args)]
pub(crate) struct NewServer {
    /// Its tools will be called mcp__NAME__TOOL
    name: String,
    /// An http(s) address, or after `--` a command with its arguments
    #[arg(required = true, value_name = "URL | COMMAND")]
    target: Vec<String>,
    /// A variable for the command
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for the address
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
}

/// Each of these returns what to tell the user.
pub(crate) fn add(server: &NewServer) -> Result<String, SetupError> {
    let name = &server.name;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return Err(SetupError::new("A server's name is made of letters, digits, `_` and `-`."));
    }
    let entry = server.table()?;
    let file = edit(|servers| {
        if servers.as_table_like().is_some_and(|servers| servers.contains_key(name)) {
            return Err(format!("`{name}` exists already. First run: agent mcp remove {name}"));
        }
        servers[name] = match servers.is_inline_table() {
            true => value(entry.into_inline_table()),
            false => Item::Table(entry),
        };
        Ok(())
    })?;
    Ok(format!("Added `{name}` to {file}. To check it: agent -p /mcp"))
}

pub(crate) fn remove(name: &str) -> Result<String, SetupError> {
    let file = edit(|servers| {
        servers.as_table_like_mut().and_then(|servers| servers.remove(name)).map(drop).ok_or_else(
            || {
                let known = servers.as_table_like().into_iter().flat_map(|servers| servers.iter());
                let hint = did_you_mean(name, known.map(|(name, _)| name));
                format!("Your config.toml has no MCP server `{name}`.{hint}")
            },
        )
    })?;
    Ok(format!("Removed `{name}` from {file}."))
}

/// The name, the file and the target of each. Nothing is started and no variable is filled in.
pub(crate) fn list(
    flags: &Flags,
    notices: &mut Vec<(Severity, String)>,
) -> Result<Vec<Vec<String>>, SetupError> {
    let paths = Paths::find()?;
    let project = ProjectConfig::read(&paths.project);
    let trusted = (flags.trust || project.is_trusted(&paths)?).then_some(&project);
    if trusted.is_none() {
        let warning = format!("Ignoring {}: this project is not trusted.", project.names());
        notices.push((Severity::Warning, warning));
    }
    let config = Config::load(&paths, trusted, notices)?;
    let row = |(name, entry): (String, mcp_config::Entry)| {
        let words = entry.command.into_iter().chain(entry.args).chain(entry.url);
        let off = if entry.enabled == Some(false) { " (disabled)" } else { "" };
        let file = if entry.from_json { ".mcp.json" } else { "config.toml" };
        vec![name + off, file.into(), words.collect::<Vec<_>>().join(" ")]
    };
    Ok(mcp_config::entries(&config, trusted, notices).into_iter().map(row).collect())
}

impl NewServer {
    fn table(&self) -> Result<Table, SetupError> {
        let is_url = |word: &str| word.starts_with("http://") || word.starts_with("https://");
        let mut table = Table::new();
        let (key, pairs, separator) = match &self.target[..] {
            [url] if is_url(url) && self.env.is_empty() => {
                table["url"] = value(url);
                ("headers", &self.header, ':')
            }
            [command, args @ ..] if !is_url(command) && self.header.is_empty() => {
                table["command"] = value(command);
                table["args"] = value(toml_edit::Array::from_iter(args));
                ("env", &self.env, '=')
            }
            _ => return Err(SetupError::new("Give a URL with --header, or a command with --env.")),
        };
        let mut inline = InlineTable::new();
        for pair in pairs {
            let (name, text) = pair.split_once(separator).ok_or_else(|| {
                SetupError::new(format!("Write each of `{key}` as NAME{separator}VALUE."))
            })?;
            inline.insert(name.trim(), text.trim().into());
        }
        if !inline.is_empty() {
            table[key] = value(inline);
        }
        Ok(table)
    }
}

/// Applies `change` to the table of servers, saves, and names the file.
fn edit(change: impl FnOnce(&mut Item) -> Result<(), String>) -> Result<String, SetupError> {
    let file = config_edit::edit(&Paths::find()?, |document| {
        let written =
            document.iter().map(|(key, _)| key).find(|key| key.eq_ignore_ascii_case(TABLE));
        let key = written.unwrap_or(TABLE).to_owned();
        let servers = document.entry(&key).or_insert_with(|| {
            let mut servers = Table::new();
            servers.set_implicit(true);
            Item::Table(servers)
        });
        if !servers.is_table_like() {
            return Err(format!("In your config.toml, `{key}` is not a table. Mend it first."));
        }
        let mut orphans = leading_comments(servers);
        change(servers)?;
        // The parser ties all comments above a table to it, though they may be about anything.
        let kept = leading_comments(servers);
        orphans.retain(|comments| !kept.contains(comments));
        let trailing = document.trailing().as_str().unwrap_or_default().to_owned();
        document.set_trailing(trailing + &orphans.concat());
        Ok(())
    })?;
    Ok(file.display().to_string())
}

fn leading_comments(servers: &Item) -> Vec<String> {
    let tables = servers.as_table().into_iter().flatten().filter_map(|(_, one)| one.as_table());
    let prefixes = tables.filter_map(|table| table.decor().prefix()?.as_str());
    prefixes.filter(|prefix| prefix.contains('#')).map(str::to_owned).collect()
}
