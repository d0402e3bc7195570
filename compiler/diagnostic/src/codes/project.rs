codes! {
    USAGE = "NYL-USAGE",
        "The command line asks for something that cannot be done as written.",
        "see the command's --help";
    IO: Machine = "NYL-IO",
        "A file or folder could not be read or written.",
        "check that the path exists, that you may use it, and that the disk has room";
    GIT: Source = "NYL-GIT",
        "A Git repository could not be read, or a Git command failed.",
        "check the repository with `git status`, and your access to its remote";
    LIMIT = "NYL-LIMIT",
        "An input is past one of the stated limits.",
        "make the input smaller, or split it";
    PROJECT_NOT_FOUND = "NYL-PROJECT-NOT-FOUND",
        "Neither the given folder nor any above it holds a nyl.toml.",
        "run nyl inside a project, pass the project's path, or start one with `nyl init`";
    SETTINGS = "NYL-SETTINGS",
        "nyl.toml is not valid TOML, or has an unknown key or a value of the wrong type.",
        "correct nyl.toml";
    SEARCH_PATH = "NYL-SEARCH-PATH",
        "A search path that nyl.toml names does not exist.",
        "create the folder, or remove it from nyl.toml";
    PATH = "NYL-PATH",
        "A path leaves the repository or crosses a symbolic link, or names a file that is missing or that Git ignores.",
        "correct the path: it starts at the folder of the file that it is written in, or with `/` at the repository's root";
    VALUES = "NYL-VALUES",
        "A `valuesFrom` entry is incomplete, or what it names cannot be used as values.",
        "give the entry a `file` or an `input` that holds a mapping, or a `key` to put the value under";
    VALUES_UNREAD: Refusal = "NYL-VALUES-UNREAD",
        "A file fits the templated path of an optional `valuesFrom` entry, but no target reads it, so its name is probably misspelt.",
        "correct the file's name, or delete the file";
    REFERENCE_SPELLING = "NYL-REFERENCE-SPELLING",
        "A value is a reference as later versions of Nyl spell it, such as `$fromInput`, which nyl does not resolve.",
        "write it as the message says; to give a chart such a mapping as data, put it in a values file";
    ENCODING = "NYL-ENCODING",
        "A file is not UTF-8 text.",
        "save the file as UTF-8";
    CIPHERTEXT = "NYL-CIPHERTEXT",
        "A file or value that a tree is made from is encrypted with sops or git-crypt.",
        "put the value into the project's secrets and read it as `secrets.<name>`, or name its sops file in `valuesFrom`";
    FILE_CHANGED: Machine = "NYL-FILE-CHANGED",
        "A file changed while it was being rendered.",
        "run the command again";
    YAML_SYNTAX = "NYL-YAML-SYNTAX",
        "A file or a chart's output is not YAML that Kubernetes can read.",
        "correct the YAML: indent with spaces, and quote text that holds `: ` or starts with a sign";
    YAML_REPEATED_KEY = "NYL-YAML-REPEATED-KEY",
        "A mapping has one key twice. In a project's file that is an error; in a chart's output the last one wins.",
        "remove one of the two, or put `---` between them if they belong to different objects";
    YAML_VERSION = "NYL-YAML-VERSION",
        "A tag, version or commit such as `1.10` or `0123456` has no quotes, so YAML reads it as another number.",
        "put it in quotes";
    TEMPLATE = "NYL-TEMPLATE",
        "A Jinja template has a syntax error or failed.",
        "correct the template; wrap text meant for another tool in `{% raw %}` and `{% endraw %}`";
    TEMPLATE_UNDEFINED = "NYL-TEMPLATE-UNDEFINED",
        "A template uses a value that does not exist.",
        "define the value in the Cluster's or the target's `values`, or give it a `| default(…)`";
    SECRET_INPUTS = "NYL-SECRET-INPUTS",
        "A render reads `secrets`, `env` or an encrypted values file, which are kept out of a tree unless you admit them.",
        "pass --allow-secret-inputs if these values may be written to the rendered tree";
    KIND_UNKNOWN = "NYL-KIND-UNKNOWN",
        "A document is in one of Nyl's API groups, but its kind or version is not one of Nyl's.",
        "correct `apiVersion` and `kind`";
    FIELD_UNKNOWN = "NYL-FIELD-UNKNOWN",
        "A resource has a field that its kind does not have.",
        "correct the field's name or indentation, or remove it";
    FIELD_INVALID = "NYL-FIELD-INVALID",
        "A field is missing, or its value is not one that the field takes.",
        "correct the field";
    NOT_LITERAL = "NYL-NOT-LITERAL",
        "A field that is read before templating holds a template.",
        "write the field out, without a template";
    RESOURCE_DUPLICATE = "NYL-RESOURCE-DUPLICATE",
        "Two control resources, or two Releases of one group, have the same kind and name.",
        "rename or remove one of them";
    REFERENCE_UNKNOWN = "NYL-REFERENCE-UNKNOWN",
        "A name refers to a resource that the project does not declare.",
        "correct the name, or declare the resource in a YAML file that Git does not ignore";
    CHANGE_REFUSED = "NYL-CHANGE-REFUSED",
        "`init`, `create` or `delete` would have left the project with an error that it does not have now.",
        "remove the cause of the errors that follow, or choose other flags";
    BRANCH_CLASH = "NYL-BRANCH-CLASH",
        "Two targets publish to branches of one repository that Git cannot both have, such as `deploy` and `deploy/dev`.",
        "change the `publication.revision` of one of them";
    PREFIX_OVERLAP = "NYL-PREFIX-OVERLAP",
        "Two targets publish to overlapping folders of one branch.",
        "give each target its own `publication.pathPrefix`, neither inside the other";
}
