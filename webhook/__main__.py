from webhook.cli.main import app

app(prog_name="podrank")
