//! The environment itself: episodes of one task, which a policy resets, steps, forks and restores.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_path_to_error::Segment;
use switchback_cancel::Cancel;
use switchback_hints::{Error, Result};
use switchback_workflows::{Arena, ArenaOptions, Change, Episode, Lookup, Observation, Transition, Workspace, arena};

use crate::rpc::{Call, ErrorResponse, Peer, Service, Streams, explained, listen};

const MOST_EPISODES: usize = 4096;
const USUAL_ACTIONS: usize = 128;

struct EnvServer<'a> {
    arena: &'a Arena<'a>,
    episodes: Mutex<HashMap<u64, Arc<Mutex<Episode<'a>>>>>,
    serial: AtomicU64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "method", content = "params", rename_all = "lowercase", deny_unknown_fields)]
#[schemars(rename = "Request")]
enum EnvRequest {
    /// Starts an episode at the task's first state.
    Reset {
        /// One to start over. By default a new one is made.
        episode: Option<u64>,
    },
    /// Takes one of the last observation's actions by its number, makes `edits` of the policy's own, or carries out a
    /// look-up.
    Step { episode: u64, action: Option<usize>, edits: Option<Vec<Change>>, look: Option<Lookup> },
    /// Makes a new episode that is a copy of this one.
    Fork { episode: u64 },
    /// Makes an episode a copy of another, which stays as it is.
    Restore { episode: u64, from: u64 },
    /// Gives a file of the current state, as `{"text"}`.
    Read { episode: u64, path: String },
    /// Forgets an episode.
    Close { episode: u64 },
    /// Gives the `paths` that must be hidden from any code of the policy's that runs outside an episode.
    Places {},
    /// Gives this schema.
    Schema {},
}

/// The result of `reset`, `step`, `fork` and `restore`.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Turn")]
struct EnvReply {
    episode: u64,
    observation: Observation,
    /// Only `step` has it.
    #[serde(flatten)]
    transition: Option<Transition>,
    /// The time that the server took, without reading and writing the message.
    seconds: f64,
}

/// Measures the task's baseline, and then serves until the client disconnects or `cancel` fires.
pub fn env(workspace: &Workspace, options: &ArenaOptions, streams: Streams, cancel: &Cancel) -> Result<()> {
    arena(workspace, options, cancel, |arena| {
        listen(&EnvServer { arena, episodes: Mutex::default(), serial: 1.into() }, streams, cancel)
    })
}

impl Service for EnvServer<'_> {
    fn request<'s>(&'s self, call: &Call<'s, '_>, method: &str, params: Value) -> Result<Value, ErrorResponse> {
        let message = json!({ "method": method, "params": if params.is_null() { json!({}) } else { params } });
        let request = serde_path_to_error::deserialize(message).map_err(|error| match error.path().iter().next() {
            Some(Segment::Map { key }) if key == "method" => ErrorResponse::no_method(method),
            _ => ErrorResponse::bad_params(error.to_string()),
        })?;
        self.answer(request, &call.cancel).map_err(|error| ErrorResponse::bad_params(explained(&error)))
    }

    fn notification(&self, peer: &Peer, method: &str, params: &Value) {
        if method == "cancel" {
            peer.cancel_request(&params["id"]);
        }
    }
}

impl<'a> EnvServer<'a> {
    fn answer(&self, request: EnvRequest, cancel: &Cancel) -> Result<Value> {
        let began = Instant::now();
        let turn = |episode: u64, played: &mut Episode<'_>, transition| {
            let observation = played.observe(USUAL_ACTIONS)?;
            Ok(json!(EnvReply { episode, observation, transition, seconds: began.elapsed().as_secs_f64() }))
        };
        let (place, mut copy) = match request {
            EnvRequest::Reset { episode } => (episode, self.arena.reset()),
            EnvRequest::Fork { episode } => (None, self.find(episode)?.lock().fork()),
            EnvRequest::Restore { episode, from } => (Some(episode), self.find(from)?.lock().fork()),
            EnvRequest::Step { episode, action, edits, look } => {
                let played = self.find(episode)?;
                let played = &mut *played.lock();
                let transition = match (action, edits, look) {
                    (Some(action), None, None) => played.step(action, cancel),
                    (None, Some(edits), None) => played.edit(&edits, cancel),
                    (None, None, Some(lookup)) => played.look(&lookup, cancel),
                    _ => Err(Error::new("a step needs one of `action`, `edits` and `look`")),
                };
                return turn(episode, played, Some(transition?));
            }
            EnvRequest::Read { episode, path } => {
                return Ok(json!({ "text": self.find(episode)?.lock().read(&path)? }));
            }
            EnvRequest::Close { episode } => {
                self.find(episode)?;
                self.episodes.lock().remove(&episode);
                return Ok(json!({}));
            }
            EnvRequest::Places {} => {
                return Ok(
                    json!({ "paths": Value::from_iter(self.arena.places().iter().map(|path| path.to_string_lossy())) }),
                );
            }
            EnvRequest::Schema {} => {
                return Ok(
                    json!({ "request": schemars::schema_for!(EnvRequest), "turn": schemars::schema_for!(EnvReply) }),
                );
            }
        };
        let episode = match place {
            Some(episode) => self.find(episode).map(|_| episode)?,
            None if self.episodes.lock().len() >= MOST_EPISODES => {
                return Err(Error::new("4096 episodes are open").hint("close some"));
            }
            None => self.serial.fetch_add(1, Ordering::Relaxed),
        };
        let first = turn(episode, &mut copy, None)?;
        self.episodes.lock().insert(episode, Arc::new(copy.into()));
        Ok(first)
    }

    fn find(&self, episode: u64) -> Result<Arc<Mutex<Episode<'a>>>> {
        let found = self.episodes.lock().get(&episode).cloned();
        found.ok_or_else(|| Error::new(format!("there is no episode {episode}")).hint("`reset` starts one"))
    }
}
