//! Which tools a run offers.

use agent_tools::{AnyTool, Edit, Ls, Read, Workspace, Write};

use super::{SetupError, did_you_mean};
use crate::model::ModelInfo;

/// All that a small model is offered unless more is asked for by name.
const FILE_TOOLS: [&str; 4] = ["read", "write", "edit", "ls"];

/// Applies `--tools`. The order is always the same, whatever the list's, to keep caches warm.
pub(super) fn select(
    selection: &[String],
    workspace: &Workspace,
    model: &ModelInfo,
) -> Result<Vec<AnyTool>, SetupError> {
    let all: Vec<AnyTool> = vec![
        Read::new(workspace).into(),
        Write::new(workspace).into(),
        Edit::new(workspace).into(),
        Ls::new(workspace).into(),
    ];
    let names = || all.iter().map(AnyTool::name);
    let replaces = selection.iter().any(|item| !item.trim().starts_with(['+', '-']));
    let by_default = |name: &&str| !replaces && (!model.small || FILE_TOOLS.contains(name));
    let mut chosen: Vec<&str> = names().filter(by_default).collect();
    for item in selection.iter().map(|item| item.trim()).filter(|item| !["", "none"].contains(item))
    {
        let given = item.trim_start_matches(['+', '-']);
        let name = names().find(|name| name.eq_ignore_ascii_case(given)).ok_or_else(|| {
            let (hint, list) =
                (did_you_mean(given, names()), names().collect::<Vec<_>>().join(", "));
            SetupError::new(format!("Unknown tool `{given}`.{hint} The tools are: {list}."))
        })?;
        chosen.retain(|other| *other != name);
        chosen.extend((!item.starts_with('-')).then_some(name));
    }
    Ok(all.iter().filter(|tool| chosen.contains(&tool.name())).cloned().collect())
}
