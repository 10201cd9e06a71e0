//! `/plan` and `/team`, and going on with one that was left unfinished.

use std::sync::Mutex;

use super::{Done, list, say};
use crate::app::{App, SetupError, attachments};
use crate::core::{Ending, Scope};
use crate::flow::{Plan, Team};
use crate::lock::lock;
use crate::model::Message;

pub(super) async fn plan(app: &mut App, task: &str, scope: &Scope) -> Done {
    match app.history.checkpoint() {
        _ if !task.is_empty() => {}
        Some(checkpoint) if checkpoint.flow == Plan::FLOW => {
            return resume(app, Plan::FLOW, scope).await;
        }
        _ => return Err(SetupError::new("/plan needs a task, as in: /plan add a --verbose flag")),
    }
    // As a note behind the first prompt, since a plan repeats its task for every step.
    let note =
        Mutex::new(attachments::as_note(&app.with_attachments(Message::user(task), scope).await));
    let agent =
        app.agent(scope).await?.to_builder().remind(move |_| Vec::from_iter(lock(&note).take()));
    let plan = Plan::new(&agent.build()).attended(app.attended);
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
    let name = name.to_lowercase();
    let team = app.team(&name, scope).await?;
    if !topic.trim().is_empty() {
        let topic = app.with_attachments(Message::user(topic.trim()), scope).await;
        if topic.parts().iter().any(|part| part.as_text().is_none()) {
            scope.warn("A team takes text alone, so images are not attached.").await;
        }
        return Ok(team.run(scope, &mut app.history, &topic.text()).await);
    }
    match app.history.checkpoint() {
        Some(checkpoint) if checkpoint.flow.strip_prefix(Team::FLOW_PREFIX) == Some(&name) => {
            Ok(team.resume(scope, &mut app.history).await)
        }
        _ => Err(SetupError::new(format!("/team {name} needs a topic."))),
    }
}

pub(in crate::app) async fn resume(app: &mut App, flow: &str, scope: &Scope) -> Done {
    if let Some(name) = flow.strip_prefix(Team::FLOW_PREFIX) {
        return Ok(app.team(name, scope).await?.resume(scope, &mut app.history).await);
    }
    let agent = app.agent(scope).await?;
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
