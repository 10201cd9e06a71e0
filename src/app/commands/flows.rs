//! `/plan` and `/team`, and going on with one that was left unfinished.

use super::{Done, list, say};
use crate::app::{App, SetupError};
use crate::core::{Ending, Scope};
use crate::flow::{Plan, Team};

pub(super) async fn plan(app: &mut App, task: &str, scope: &Scope) -> Done {
    match app.history.checkpoint() {
        _ if !task.is_empty() => {}
        Some(checkpoint) if checkpoint.flow == Plan::FLOW => {
            return resume(app, Plan::FLOW, scope).await;
        }
        _ => return Err(SetupError::new("/plan needs a task, as in: /plan add a --verbose flag")),
    }
    let plan = Plan::new(&app.agent(scope).await?).attended(app.attended);
    let ending = plan.run(scope, &mut app.history, task).await;
    advised(app, ending, scope).await
}

pub(super) async fn team(app: &mut App, arguments: &str, scope: &Scope) -> Done {
    let (name, topic) = arguments.split_once(char::is_whitespace).unwrap_or((arguments, ""));
    if name.is_empty() {
        let teams = app.knowledge.teams().into_iter();
        return say(list(
            teams.map(|(name, team)| {
                format!("{name}: {}", team.map_or_else(|why| why, |team| team.description))
            }),
            "",
        ));
    }
    let (name, agent) = (name.to_lowercase(), app.agent(scope).await?);
    let team = app.team(&name, &agent)?;
    match app.history.checkpoint() {
        _ if !topic.trim().is_empty() => Ok(team.run(scope, &mut app.history, topic.trim()).await),
        Some(checkpoint) if checkpoint.flow.strip_prefix(Team::FLOW_PREFIX) == Some(&name) => {
            Ok(team.resume(scope, &mut app.history).await)
        }
        _ => Err(SetupError::new(format!("/team {name} needs a topic."))),
    }
}

pub(in crate::app) async fn resume(app: &mut App, flow: &str, scope: &Scope) -> Done {
    let agent = app.agent(scope).await?;
    if let Some(name) = flow.strip_prefix(Team::FLOW_PREFIX) {
        return Ok(app.team(name, &agent)?.resume(scope, &mut app.history).await);
    }
    let ending = Plan::new(&agent).attended(app.attended).resume(scope, &mut app.history).await;
    advised(app, ending, scope).await
}

/// Says how to go on with a plan that is not over.
async fn advised(app: &App, ending: Ending, scope: &Scope) -> Done {
    let advice = match (app.history.checkpoint(), app.history.pending_approval()) {
        (None, _) => None,
        _ if app.attended => Some("/plan alone goes on with this plan."),
        _ if !app.session.is_stored() => None,
        (_, Some(_)) if ending.answer().is_some() => {
            Some("Nothing was changed. To run this plan: agent -c -p --approve")
        }
        (_, Some(_)) => None,
        (_, None) => Some("To go on with the plan from this step: agent -c -p"),
    };
    if let Some(advice) = advice {
        scope.inform(advice).await;
    }
    Ok(ending)
}
