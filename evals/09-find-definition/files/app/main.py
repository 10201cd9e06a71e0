from app.jobs import delay

print(delay({"wait": "5m"}))
