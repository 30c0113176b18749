import stepweave

STUDY = ["infill_schedule", "epochs=2", "beam=1", "seeds=[0]", "hide_step=null"]
NAME = "ご: <b>first</b> | *try*"


def repeat(project, *keys):
    """The first study of the fixture `studied`."""
    return stepweave.run(*STUDY, "space.infill=[0,1]", *keys, **project.settings)


def files(project):
    return {
        str(file.relative_to(project.workspace)) for file in project.workspace.rglob("*") if file.is_file()
    }
