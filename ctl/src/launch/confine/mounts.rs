//! What the mount namespace hides: the daemon's files, and the host's sockets, which no network namespace covers.

use super::Files;
use anyhow::{Context, Result, bail};
use nix::mount::{MsFlags, mount};
use std::{
    collections::BTreeSet,
    env,
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, ErrorKind},
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{FileTypeExt, PermissionsExt, symlink},
        },
    },
    path::{Path, PathBuf},
    time::Duration,
};
use toolgate_api::Status;

const RUN: &str = "/run";
/// A way to the bundle that no private folder can block.
const INNER_TRUST: &str = "/run/toolgate-trust";
const SYSTEM_CONFIG: &str = "/etc/toolgate";
/// Where container engines put a socket outside /run, perhaps only after the command has started.
const ENGINE_FOLDERS: [&str; 3] = ["/var/lib/lxd", "/var/lib/incus", "/var/snap/lxd/common/lxd"];
const RECHECK: Duration = Duration::from_millis(10);
const NONE: Option<&str> = None;
const INERT: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV).union(MsFlags::MS_NOEXEC);

pub struct Secrets {
    /// Sorted, so that each comes before those inside it.
    folders: BTreeSet<PathBuf>,
    /// Those that share a folder with things that the command may need.
    files: Vec<PathBuf>,
    bundle: PathBuf,
}

impl Secrets {
    pub fn of(status: &Status, socket: &Path, confined: Option<&Files>) -> Result<Self> {
        let usual = [RUN, "/var/run", SYSTEM_CONFIG, &status.state_dir].into_iter().chain(ENGINE_FOLDERS);
        let usual = usual.chain(status.secrets_dirs.iter().map(String::as_str));
        let named =
            usual.map(PathBuf::from).chain(env::var_os("XDG_RUNTIME_DIR").map(|dir| Path::new(&dir).join("toolgate")));
        let mut folders: BTreeSet<_> = named.filter_map(|folder| folder.canonicalize().ok()).collect();
        let mut files: Vec<_> = status.config_file.iter().chain(&status.ca_key_file).map(PathBuf::from).collect();
        for socket in [socket, Path::new(&status.socket)].into_iter().filter_map(|path| path.canonicalize().ok()) {
            folders.extend(own_folder(&socket).map(PathBuf::from));
            files.push(socket);
        }
        // Among the folders of credentials may be a single key.
        folders.extend(confined.iter().flat_map(|confined| confined.hidden.clone()));
        files.extend(folders.extract_if(.., |path| !path.is_dir()));
        files.retain(|file| !file.canonicalize().is_ok_and(|file| folders.iter().any(|it| file.starts_with(it))));

        // A mount does not cover a working folder that is already under it.
        let working = confined
            .map_or_else(env::current_dir, |confined| Ok(confined.start()))
            .context("cannot find the working folder")?;
        if let Some(folder) = folders.iter().find(|folder| working.starts_with(folder)) {
            bail!("--confine hides {}, which holds the working folder. Start it from another", folder.display());
        }
        let bundle = fs::canonicalize(&status.bundle_file);
        Ok(Self { folders, files, bundle: bundle.with_context(|| format!("cannot find {}", status.bundle_file))? })
    }

    pub fn inner_bundle(&self) -> String {
        Path::new(INNER_TRUST).join(self.bundle.file_name().unwrap_or_default()).display().to_string()
    }

    /// Call it only in a new mount namespace.
    pub fn hide(&self, host_sockets: &BTreeSet<PathBuf>, confined: Option<&Files>) -> Result<()> {
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).context("cannot make mounts private")?;
        let trust = self.bundle.parent().context("the bundle has no folder")?;
        let opened = File::open(trust).with_context(|| format!("cannot open {}", trust.display()))?;
        let links = links_in(RUN);
        confined.map_or(Ok(()), Files::mount)?;
        for folder in self.folders.iter().filter(|folder| folder.exists()) {
            mount(Some("tmpfs"), folder, Some("tmpfs"), INERT, Some("mode=755,size=64m"))
                .with_context(failed(folder))?;
        }
        furnish_run(&links).context("cannot furnish the new /run")?;
        // The whole folder, so that a rotation shows.
        for place in [Path::new(INNER_TRUST), trust] {
            show_read_only(&opened, place).with_context(|| format!("cannot show the CA at {}", place.display()))?;
        }
        let sockets = host_sockets.iter().filter(|path| path.metadata().is_ok_and(|it| it.file_type().is_socket()));
        sockets.chain(&self.files).try_for_each(|file| cover(file))
    }

    /// A cover goes when its file is replaced from outside, as by an editor or a restart of the daemon.
    pub async fn keep_hidden(&self, confined: Option<&Files>) -> anyhow::Error {
        while !self.files.is_empty() || confined.is_some() {
            tokio::time::sleep(RECHECK).await;
            if let Err(error) =
                self.files.iter().try_for_each(|file| cover(file)).and(confined.map_or(Ok(()), Files::protect_again))
            {
                return error;
            }
        }
        std::future::pending().await
    }
}

/// Whether a new control socket at this path is hidden from its first instant.
pub fn is_hidden_with_its_folder(status: &Status) -> bool {
    let Ok(socket) = fs::canonicalize(&status.socket) else { return false };
    let hidden = [RUN, &status.state_dir].into_iter().filter_map(|folder| fs::canonicalize(folder).ok());
    own_folder(&socket).is_some() || hidden.into_iter().any(|folder| socket.starts_with(folder))
}

/// The socket's folder, if it holds nothing else and is not a shared one such as /tmp.
fn own_folder(socket: &Path) -> Option<&Path> {
    let is_shared = |folder: &Path| folder.metadata().is_ok_and(|it| it.permissions().mode() & 0o1000 != 0);
    let is_ours = |name: &OsStr| Path::new(name).file_prefix() == socket.file_prefix();
    let folder = socket.parent().filter(|folder| !is_shared(folder))?;
    folder.read_dir().ok()?.all(|entry| entry.is_ok_and(|entry| is_ours(&entry.file_name()))).then_some(folder)
}

/// The paths that the sockets of this network namespace are bound to.
pub fn host_sockets() -> Result<BTreeSet<PathBuf>> {
    let table = fs::read("/proc/net/unix").context("cannot list the host's sockets in /proc/net/unix")?;
    let paths = table.split(|byte| *byte == b'\n').filter_map(|line| {
        let start = line.windows(2).position(|pair| pair == b" /")?;
        line.get(start + 1..).map(|path| PathBuf::from(OsStr::from_bytes(path)))
    });
    Ok(paths.collect())
}

/// A file that is gone, or that the caller cannot reach, is out of the command's reach too.
fn cover(file: &Path) -> Result<()> {
    let covered = file.metadata().and_then(|it| match it.file_type().is_char_device() {
        true => Ok(()),
        false => Ok(mount(Some("/dev/null"), file, NONE, MsFlags::MS_BIND, NONE)?),
    });
    match covered {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            match file.exists() {
                true if error.kind() == ErrorKind::PermissionDenied => Err(error).with_context(failed(file)),
                _ => Ok(()),
            }
        }
        covered => covered.with_context(failed(file)),
    }
}

fn failed(path: &Path) -> impl Fn() -> String {
    move || format!("cannot hide {}", path.display())
}

/// Each link's path and target. Some systems find their programs through one, such as /run/current-system.
fn links_in(folder: &str) -> Vec<(PathBuf, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.path(), entry.path().read_link().ok()?))).collect()
}

fn furnish_run(links: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    links.iter().try_for_each(|(path, target)| symlink(target, path))?;
    let runtime = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|folder| folder.starts_with(RUN));
    let folders = [("/run/lock".into(), 0o1777)].into_iter().chain(runtime.map(|folder| (folder, 0o700)));
    for (folder, mode) in folders.filter(|(folder, _): &(PathBuf, _)| folder.symlink_metadata().is_err()) {
        fs::create_dir_all(&folder)?;
        fs::set_permissions(&folder, Permissions::from_mode(mode))?;
    }
    Ok(())
}

fn show_read_only(folder: &File, place: &Path) -> io::Result<()> {
    fs::create_dir_all(place)?;
    mount(Some(format!("/proc/self/fd/{}", folder.as_raw_fd()).as_str()), place, NONE, MsFlags::MS_BIND, NONE)?;
    Ok(mount(NONE, place, NONE, MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY | INERT, NONE)?)
}
