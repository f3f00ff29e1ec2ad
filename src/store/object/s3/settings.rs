//! Finds the endpoint and region: in the options, then the environment, then the AWS profile.

use std::path::PathBuf;

use ini::{Ini, ParseOption, Properties};
use url::Url;

use crate::error::{Error, Result};
use crate::store::StoreOptions;
use crate::store::object::configuration::{Environment, is_plain_name, parse_endpoint, variable};

/// Everywhere that a setting may come from.
pub(super) struct Settings<'a> {
    pub options: &'a StoreOptions,
    environment: Environment<'a>,
    /// A fault in the profile counts only if something is needed from it.
    profile: Result<Profile>,
}

/// One profile of the shared config and credentials files.
#[derive(Default)]
pub(super) struct Profile {
    pub name: String,
    values: Vec<(String, String)>,
}

impl Profile {
    /// The credentials file is read last, and wins.
    pub fn get(&self, key: &str) -> Option<String> {
        let found = self.values.iter().rfind(|(name, value)| name == key && !value.is_empty());
        found.map(|(_, value)| value.clone())
    }

    fn extend<'a>(&mut self, values: impl Iterator<Item = (&'a str, &'a str)>) {
        self.values.extend(values.map(|(key, value)| (key.to_ascii_lowercase(), value.to_owned())));
    }
}

impl<'a> Settings<'a> {
    pub fn new(options: &'a StoreOptions, environment: Environment<'a>) -> Settings<'a> {
        let empty = Settings { options, environment, profile: Ok(Profile::default()) };
        Settings { profile: empty.load_profile(), ..empty }
    }

    /// The first of these variables that is set and not empty.
    pub fn variable(&self, names: &[&str]) -> Option<String> {
        variable(self.environment, names)
    }

    pub fn profile(&self) -> Result<&Profile> {
        self.profile.as_ref().map_err(Error::clone)
    }

    /// `None` stands for AWS itself.
    pub fn endpoint(&self) -> Result<Option<Url>> {
        let variable =
            || self.variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]);
        let text = match self.options.endpoint.clone().or_else(variable) {
            None => self.profile()?.get("endpoint_url"),
            given => given,
        };
        text.map(|text| parse_endpoint(&text, "the S3 endpoint")).transpose()
    }

    pub fn region(&self) -> Result<String> {
        let region = (self.options.region.clone())
            .or_else(|| self.variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]))
            .or_else(|| self.profile().ok()?.get("region"))
            .unwrap_or_else(|| "us-east-1".to_owned());
        if !is_plain_name(&region) {
            return Err(Error::invalid(format_args!("`{region}` is not the name of a region")));
        }
        Ok(region)
    }

    fn load_profile(&self) -> Result<Profile> {
        let chosen = self.options.profile.clone().or_else(|| self.variable(&["AWS_PROFILE"]));
        let name = chosen.as_deref().unwrap_or("default");
        let config = self.load_file("AWS_CONFIG_FILE", "config")?;
        let credentials = self.load_file("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        let sections = [
            config.section(Some("default")).filter(|_| name == "default"),
            config.section(Some(format!("profile {name}"))),
            credentials.section(Some(name)),
        ];
        if name != "default" && sections.iter().all(Option::is_none) {
            return Err(Error::invalid(format_args!(
                "the AWS profile `{name}` is in neither the config file nor the credentials file"
            )));
        }
        let mut profile = Profile { name: name.to_owned(), values: Vec::new() };
        profile.extend(sections.into_iter().flatten().flat_map(Properties::iter));
        let services = profile.get("services").map(|name| format!("services {name}"));
        if let Some(services) = services.and_then(|title| config.section(Some(title))) {
            // Each service's settings are indented beneath a line such as `s3 =`.
            let block = services.iter().skip_while(|&line| line != ("s3", "")).skip(1);
            profile.extend(block.take_while(|(_, value)| !value.is_empty()));
        }
        Ok(profile)
    }

    fn load_file(&self, variable: &str, name: &str) -> Result<Ini> {
        let home = || {
            Some(PathBuf::from(self.variable(&["HOME", "USERPROFILE"])?).join(".aws").join(name))
        };
        let path = self.variable(&[variable]).map(PathBuf::from).or_else(home);
        let Some(path) = path.filter(|path| path.is_file()) else { return Ok(Ini::new()) };
        let verbatim =
            ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
        Ini::load_from_file_opt(&path, verbatim).map_err(|cause| match cause {
            ini::Error::Io(cause) => Error::io(format_args!("read {}", path.display()), &cause),
            // The parser's own message may quote a secret.
            ini::Error::Parse(cause) => Error::invalid(format_args!(
                "{} is malformed near line {}",
                path.display(),
                cause.line
            )),
        })
    }
}
