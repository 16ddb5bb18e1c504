"""What verdicts on earlier excursions say of a new one, on machines and networks alike."""
