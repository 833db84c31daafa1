//! Yes, no or unknown.

use toolgate_parts::Reason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truth {
    No,
    Unknown(Doubt),
    Yes,
}

/// What cannot be known from a call's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    Text(Reason),
    /// A word of a command is computed.
    Word,
    /// An argument has the wrong type for the comparison.
    Value,
    /// The arguments never pass the daemon, or were not recorded.
    Unseen,
    Workspace,
    Home,
}

impl Doubt {
    /// For the agent: what is unknown, and how to make it known.
    pub fn advice(self) -> String {
        let unset = |what| {
            format!(
                "The agent's {what} is not known: start the agent with `toolgatectl run --agent ID`, \
                 or set it with `toolgatectl agent set ID --{what} DIR`."
            )
        };
        match self {
            Self::Text(reason) => format!("It cannot be read, because {}. Write it plainly.", reason.text()),
            Self::Word => "It has a word that is computed when it runs. Write it plainly.".into(),
            Self::Value => "An argument that the rule compares has the wrong type or form. Write it plainly.".into(),
            Self::Unseen => "The rule has a condition, and Toolgate cannot see this tool's arguments.".into(),
            Self::Workspace => unset("workspace"),
            Self::Home => unset("home"),
        }
    }
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl std::ops::Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Yes => Self::No,
            unknown => unknown,
        }
    }
}

impl Truth {
    pub fn and(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::No => self,
            Self::Yes => other(),
            Self::Unknown(_) if other() == Self::No => Self::No,
            Self::Unknown(_) => self,
        }
    }

    pub fn or(self, other: impl FnOnce() -> Self) -> Self {
        !(!self).and(|| !other())
    }

    pub fn all(truths: impl IntoIterator<Item = Self>) -> Self {
        let step = |all: Self, next| Some(all.and(|| next)).filter(|all| *all != Self::No);
        truths.into_iter().try_fold(Self::Yes, step).unwrap_or(Self::No)
    }

    pub fn any(truths: impl IntoIterator<Item = Self>) -> Self {
        !Self::all(truths.into_iter().map(|truth| !truth))
    }

    /// What is left of it if it rests on a guess.
    pub fn at_most(self, doubt: Doubt) -> Self {
        Self::Unknown(doubt).and(|| self)
    }

    pub fn doubt(self) -> Option<Doubt> {
        if let Self::Unknown(doubt) = self { Some(doubt) } else { None }
    }
}
