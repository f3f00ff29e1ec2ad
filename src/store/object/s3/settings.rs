//! Finds AWS's settings: in the options, then the environment, then the profile.

use std::path::PathBuf;

use url::Url;

use super::ini::{Ini, Section};
use crate::error::{Error, Result};
use crate::store::StoreOptions;
use crate::store::object::configuration::{Environment, is_plain_name, parse_endpoint, variable};

/// Everywhere that a setting may come from.
pub(super) struct Settings<'a> {
    pub options: &'a StoreOptions,
    environment: Environment<'a>,
    /// A fault in the files or the profile counts only if something is needed from them.
    files: Result<Files>,
    profile: Result<Profile>,
}

struct Files {
    config: Ini,
    credentials: Ini,
}

/// One profile of the shared config and credentials files.
#[derive(Default)]
pub(super) struct Profile {
    pub name: String,
    pub in_config: Section,
    pub in_credentials: Section,
}

impl Profile {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.in_credentials.get(name).or_else(|| self.in_config.get(name))
    }
}

impl Files {
    fn profile(&self, name: &str) -> Result<Profile> {
        let bare = self.config.titled(name).filter(|_| name == "default");
        let in_config = [bare, self.config.named("profile", name)].into_iter().flatten();
        let in_config = in_config.reduce(|bare, named| bare.with(&named));
        let in_credentials = self.credentials.titled(name);
        if name != "default" && in_config.is_none() && in_credentials.is_none() {
            return Err(Error::invalid(format_args!(
                "the AWS profile `{name}` is in neither the config file nor the credentials file"
            )));
        }
        Ok(Profile {
            name: name.to_owned(),
            in_config: in_config.unwrap_or_default(),
            in_credentials: in_credentials.unwrap_or_default(),
        })
    }
}

impl<'a> Settings<'a> {
    pub fn new(options: &'a StoreOptions, environment: Environment<'a>) -> Settings<'a> {
        let load = |name, default: &str| {
            load_file(expand(
                environment,
                &variable(environment, &[name]).unwrap_or(default.into()),
            ))
        };
        let files = load("AWS_CONFIG_FILE", "~/.aws/config").and_then(|config| {
            let credentials = load("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?;
            Ok(Files { config, credentials })
        });
        let name = (options.profile.clone())
            .or_else(|| variable(environment, &["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]));
        let profile = (files.as_ref().map_err(Error::clone))
            .and_then(|files| files.profile(name.as_deref().unwrap_or("default")));
        Settings { options, environment, files, profile }
    }

    /// The first of these variables that is set and not empty.
    pub fn variable(&self, names: &[&str]) -> Option<String> {
        variable(self.environment, names)
    }

    /// The variable `AWS_NAME`, or else the profile's `name`.
    pub fn value(&self, name: &str) -> Option<String> {
        self.variable(&[&format!("AWS_{}", name.to_uppercase())])
            .or_else(|| Some(self.profile().ok()?.get(name)?.to_owned()))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.value(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn path(&self, text: &str) -> PathBuf {
        expand(self.environment, text)
    }

    pub fn ca_bundle(&self) -> Option<PathBuf> {
        self.value("ca_bundle").map(|text| self.path(&text))
    }

    /// The profile in use.
    pub fn profile(&self) -> Result<&Profile> {
        self.profile.as_ref().map_err(Error::clone)
    }

    pub fn other_profile(&self, name: &str) -> Result<Profile> {
        self.files.as_ref().map_err(Error::clone)?.profile(name)
    }

    /// The section `[kind name]` of the config file.
    pub fn section(&self, kind: &str, name: &str) -> Result<Section> {
        self.files.as_ref().map_err(Error::clone)?.config.named(kind, name).ok_or_else(|| {
            Error::invalid(format_args!("the AWS config file has no section `[{kind} {name}]`"))
        })
    }

    /// `None` stands for AWS itself.
    pub fn s3_endpoint(&self) -> Result<Option<Url>> {
        match &self.options.endpoint {
            Some(text) => parse_endpoint(text, "the S3 endpoint").map(Some),
            None => self.endpoint("s3", &["AWS_ENDPOINT"]),
        }
    }

    /// The endpoint that is configured for a service, which may have further variables.
    pub fn endpoint(&self, service: &str, variables: &[&str]) -> Result<Option<Url>> {
        if self.is_on("ignore_configured_endpoint_urls") {
            return Ok(None);
        }
        let name = service.to_uppercase();
        let own = format!("AWS_ENDPOINT_URL_{name}");
        let text = match self.variable(&[&[&own, "AWS_ENDPOINT_URL"], variables].concat()) {
            None => self.endpoint_in_profile(service)?,
            given => given,
        };
        text.map(|text| parse_endpoint(&text, &format!("the {name} endpoint"))).transpose()
    }

    fn endpoint_in_profile(&self, service: &str) -> Result<Option<String>> {
        let profile = self.profile()?;
        let services = profile.get("services").map(|name| self.section("services", name));
        let services = services.transpose()?.unwrap_or_default();
        // A block in the profile itself is how the plugin awscli-plugin-endpoint is set up.
        let blocks = [&services, &profile.in_credentials, &profile.in_config];
        let nested = blocks.iter().find_map(|section| section.nested(service, "endpoint_url"));
        Ok(nested.or_else(|| profile.get("endpoint_url")).map(str::to_owned))
    }

    pub fn region(&self) -> Result<String> {
        let region = (self.options.region.clone())
            .or_else(|| self.variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]))
            .or_else(|| self.value("region"));
        checked_region(region.as_deref().unwrap_or("us-east-1"))
    }
}

pub(super) fn checked_region(region: &str) -> Result<String> {
    if !is_plain_name(region) {
        // What follows a line break is an indented line, which may hold a secret.
        let shown = region.split_inclusive('\n').next().unwrap_or(region);
        return Err(Error::invalid(format_args!("`{shown}` is not the name of a region")));
    }
    Ok(region.to_owned())
}

/// Replaces a leading `~`, `$NAME` and `${NAME}`. What is not set stays as it is.
fn expand(environment: Environment<'_>, text: &str) -> PathBuf {
    let mut pieces = text.split('$');
    let mut path = pieces.next().unwrap_or("").to_owned();
    for piece in pieces {
        let braced = piece.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, rest) = braced.unwrap_or(piece.split_at(end.unwrap_or(piece.len())));
        match environment(name) {
            Some(value) => path.extend([&value, rest]),
            None => path.extend(["$", piece]),
        }
    }
    let path = PathBuf::from(path);
    match (path.strip_prefix("~"), variable(environment, &["HOME", "USERPROFILE"])) {
        (Ok(rest), Some(home)) => PathBuf::from(home).join(rest),
        _ => path,
    }
}

fn load_file(path: PathBuf) -> Result<Ini> {
    if !path.is_file() {
        return Ok(Ini::default());
    }
    let text = std::fs::read_to_string(&path)
        .map_err(|cause| Error::io(format_args!("read {}", path.display()), &cause))?;
    Ini::parse(&text).map_err(|line| {
        Error::invalid(format_args!("{} is malformed near line {line}", path.display()))
    })
}
