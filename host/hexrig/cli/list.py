import click


@click.command()
def command() -> None:
    """List the shipped workloads and their parameters."""
    import inspect

    from hexrig.loading.arguments import declared_parameters
    from hexrig.loading.catalog import shipped_workloads

    for name, function in shipped_workloads().items():
        summary = " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())
        parameters = " ".join(
            key if parameter.default in (None, parameter.empty) else f"{key}={parameter.default}"
            for key, parameter in declared_parameters(function).items()
            if key != "target" and parameter.kind != parameter.VAR_KEYWORD
        )
        click.echo(f"{click.style(name, bold=True)}  {summary}")
        click.echo(click.wrap_text(parameters, width=100, initial_indent="    ", subsequent_indent="    "))
